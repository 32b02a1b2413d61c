"""The public API locks, builds, verifies and audits a tiny spec."""

import gpurig


class Steps(gpurig.Progress):
    def __init__(self):
        self.lines = []

    def say(self, text):
        self.lines.append(text)


def test_from_spec_to_audit_without_printing(tiny_project, tiny_env, new_tag, monkeypatch, capfd):
    for name, value in tiny_env.items():
        monkeypatch.setenv(name, value)
    spec, archive = tiny_project / "gpurig.yaml", tiny_project / "image.tar"
    spec.write_text(spec.read_text().replace("pip: tree", "pip: leaf"))
    capfd.readouterr()

    locked = gpurig.lock_spec(spec)
    assert (locked.ok, locked.pins_changed) == (True, True)
    assert locked.path == tiny_project / "gpurig.lock"

    tag, steps = new_tag(), Steps()
    built = gpurig.build_image(spec, tag=tag, output=archive, verify=False, progress=steps)
    assert (built.ok, built.tag, built.archive, built.verification) == (True, tag, archive, None)
    assert f"Loading {tag} into Docker" in steps.lines

    # The tiny spec's Python and CUDA are stand-ins, so some checks fail. That is a result.
    verified = gpurig.verify_image(tag)
    assert (verified.ok, verified.passed > 0, verified.failed > 0) == (False, True, True)
    assert verified.gpu != "passed"

    again = gpurig.build_image(spec, tag=new_tag(), locked=True)
    assert (again.ok, again.image_id) == (False, built.image_id)
    assert again.verification.failed == verified.failed
    assert all(finding in again.findings for finding in again.verification.findings)

    audited = gpurig.audit_image(archive, gpus="k80")
    assert audited.supported_gpus == ()
    assert "no-gpu-code" in [finding.code for finding in audited.findings]
    assert capfd.readouterr() == ("", "")
