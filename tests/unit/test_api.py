"""The public API: what `import gpurig` offers."""

import ast
import dataclasses
import errno
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import gpurig
from gpurig import shipped
from gpurig.commands import lock
from gpurig.image.archive import write_archive
from gpurig.image.entries import file
from gpurig.image.oci import make_image, memory_layer
from tests.support import running
from tests.support.gpu_binaries import elf

LOG = "RuntimeError: CUDA error: no kernel image is available for execution on the device\n"


@pytest.fixture(autouse=True)
def silent(tmp_path, monkeypatch, capfd):
    """Fail any test in which the API prints or installs a signal handler."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DOCKER_HOST", running.NO_ENGINE["DOCKER_HOST"])
    signals = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    handlers = [signal.getsignal(it) for it in signals]
    yield
    assert capfd.readouterr() == ("", "")
    assert [signal.getsignal(it) for it in signals] == handlers


@pytest.fixture
def spec(tmp_path):
    shutil.copy(shipped.DEFAULT_SPEC.with_suffix(".lock"), tmp_path / "env.lock")
    return Path(shutil.copy(shipped.DEFAULT_SPEC, tmp_path / "env.yaml"))


@pytest.fixture
def archive(tmp_path):
    """An image whose only library has code for a K80."""
    layer = memory_layer("app", [file("app/kernels.so", elf("37"))])
    write_archive(make_image([layer], {}), "a:b", tmp_path / "image.tar")
    return tmp_path / "image.tar"


def error_codes(result):
    return [it.code for it in result.findings if it.severity == "error"]


def modules_after(code):
    script = f"import sys\n{code}\nprint(*sys.modules)"
    return set(subprocess.check_output([sys.executable, "-c", script], text=True).split())


def test_every_public_name_exists_and_is_documented():
    page = (running.CHECKOUT / "docs/api.md").read_text()
    for name in gpurig.__all__:
        assert getattr(gpurig, name).__name__ == name
        assert re.search(rf"`{name}\b", page), name
    assert set(gpurig.__all__) <= set(dir(gpurig))
    assert not hasattr(gpurig, "by_severity")


def test_importing_loads_none_of_the_commands():
    assert modules_after("import gpurig").isdisjoint({"gpurig.api", "gpurig.findings"})


def test_check_loads_nothing_heavy():
    loaded = modules_after("import gpurig; gpurig.check(gpus='k80', cuda='10.2')")
    assert loaded.isdisjoint({"gpurig.cli", "invoke", "docker", "yaml", "pydantic", "rattler"})


def test_package_parses_on_the_probes_oldest_python():
    tree = ast.parse(Path(gpurig.__file__).read_text(), feature_version=(3, 6))
    assert "__future__" not in [it.module for it in tree.body if isinstance(it, ast.ImportFrom)]


def test_stack_that_fits():
    result = gpurig.check(gpus="k80", cuda="10.2", torch="1.12.1", driver=None)
    assert (result.ok, result.verdict, result.cuda) == (True, "fits", "10.2")
    assert (result.lowest_driver, result.last_driver) == ("440.33", "470")
    with pytest.raises(dataclasses.FrozenInstanceError):
        result.verdict = "unknown"


def test_stack_that_does_not_fit_is_a_result_whose_fix_fits():
    result = gpurig.check(gpus=["RTX 3090"], cuda="10.2")
    assert (result.ok, result.verdict, error_codes(result)) == (
        False,
        "does-not-fit",
        ["gpu-too-new"],
    )
    assert gpurig.check(gpus=["RTX 3090"], **result.findings[0].fix).verdict == "fits"


def test_check_agrees_with_the_command(spec):
    printed = running.gpurig("check", "--spec", spec, "--driver", "535", "--json").json
    result = gpurig.check(spec, driver="535")
    assert [it.as_json() for it in result.findings] == printed["findings"]
    assert (result.verdict, gpurig.check().verdict) == ("does-not-fit", "fits")


@pytest.mark.parametrize(
    "call",
    [
        lambda: gpurig.check(cuda="ten"),
        lambda: gpurig.check(cudda="10.2"),
        lambda: gpurig.check(python=3.10),
        lambda: gpurig.check(Path("absent.yaml")),
        lambda: gpurig.lock_spec(sandbox="vm"),
        lambda: gpurig.build_image(tag="Not A Tag"),
        lambda: gpurig.build_image(bundle="absent.tar"),
        lambda: gpurig.verify_image("absent.tar"),
        lambda: gpurig.audit_image(Path("absent")),
        lambda: gpurig.audit_image(driver=470),
        lambda: gpurig.diagnose_log(),
        lambda: gpurig.diagnose_log("a.log", text=LOG),
        lambda: gpurig.diagnose_log("-"),
        lambda: gpurig.diagnose_log(text=""),
    ],
)
def test_bad_input_raises(call):
    with pytest.raises(gpurig.BadInput) as raised:
        call()
    assert error_codes(raised.value)


def test_current_lock_is_left_as_it_is(spec):
    result = gpurig.lock_spec(spec)
    assert (result.ok, result.path, result.pins_changed) == (True, spec.with_suffix(".lock"), False)


def test_spec_that_does_not_fit_is_neither_locked_nor_built(spec):
    spec.write_text("gpus: RTX 3090\ncuda: 10.2\npython: 3.10\n")
    locked, built = gpurig.lock_spec(spec), gpurig.build_image(str(spec))
    assert (locked.ok, locked.path, error_codes(locked)) == (False, None, ["gpu-too-new"])
    assert (built.ok, built.image_id, error_codes(built)) == (False, None, ["gpu-too-new"])


def test_missing_engine_raises():
    with pytest.raises(gpurig.ToolFailed):
        gpurig.verify_image("gpurig:absent")


def test_full_disk_raises_with_a_finding(spec, monkeypatch):
    def fail(*arguments, **options):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(lock, "update_lock", fail)
    with pytest.raises(gpurig.ToolFailed) as raised:
        gpurig.lock_spec(spec)
    assert error_codes(raised.value) == ["disk-full"]


def test_audit_judges_each_card(archive):
    result = gpurig.audit_image(archive, gpus=["k80", "t4"])
    assert (result.ok, result.supported_gpus) == (False, ("k80",))
    assert error_codes(result) == ["gpu-too-new"]
    assert gpurig.audit_image(str(archive)).supported_gpus == ("sm_37",)


def test_log_is_read_from_a_file_or_from_text(tmp_path):
    (tmp_path / "train.log").write_text(LOG)
    result = gpurig.diagnose_log(tmp_path / "train.log")
    assert result == gpurig.diagnose_log(text=LOG)
    assert result.cause == result.findings[0]
    assert result.cause.code.startswith("gpu-too-")


def test_log_that_is_not_understood_says_so():
    result = gpurig.diagnose_log(text="epoch 1: loss 0.5")
    assert (result.cause, [it.code for it in result.findings]) == (None, ["unknown"])
