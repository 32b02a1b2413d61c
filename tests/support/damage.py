"""Breaks a copy of an image, by one small layer on top."""

import json
from contextlib import contextmanager
from dataclasses import dataclass, field

from gpurig.image.entries import directory, file, symlink
from gpurig.image.oci import make_image, memory_layer
from gpurig.target.container import container_target
from gpurig.verify.suite import run_suite

CUDA = "usr/local/cuda"


@dataclass
class Damage:
    said: str  # A part of the failure's message.
    write: dict = field(default_factory=dict)
    append: dict = field(default_factory=dict)
    swap: dict = field(default_factory=dict)
    delete: tuple = ()
    links: dict = field(default_factory=dict)
    env: dict = field(default_factory=dict)
    code: str = "verify-failed"


# Two groups, since nvcc must be there to miss its gcc.
NVCC_DAMAGES = (
    {"nvcc_is_the_locked_release": Damage("not found", delete=(f"{CUDA}/bin/nvcc",))},
    {"nvcc_compiles_and_links_for_the_gpus": Damage("gcc", delete=("opt/gpurig/compiler",))},
)


def merged(damages):
    """All of the damages at once."""
    whole = Damage("")
    for damage in damages:
        for name in ("write", "swap", "links", "env"):
            assert getattr(whole, name).keys().isdisjoint(getattr(damage, name))
            getattr(whole, name).update(getattr(damage, name))
        for path, end in damage.append.items():
            whole.append[path] = f"{whole.append.get(path, '')}\n{end}"
        whole.delete += damage.delete
    return whole


def checks_after(open_target, damages):
    """Run the checks that `damages` names, all on one image. Returns the results by those names.

    What follows a space in a name only tells two damages of one check apart.
    """
    check_names = {name: name.split()[0] for name in damages}
    with open_target(merged(damages.values())) as target:
        checks = run_suite(target, only=" or ".join(f"test_{it}" for it in check_names.values()))
    results = {}
    for name, check_name in check_names.items():
        [results[name]] = (check for check in checks if check.name.startswith(check_name))
    return results


def assert_checks_fail(engine, built, *groups):
    """Each group maps checks to their damages, which must not hide one another."""
    with damaging(engine, built.tag, built.image) as open_target:
        for damages in groups:
            for name, check in checks_after(open_target, damages).items():
                failure = (check.outcome, damages[name].said in check.detail)
                assert failure == ("failed", True), check


@contextmanager
def damaging(engine, sound_tag, sound_image):
    """Yields a function that opens the image with some damage."""
    with container_target(engine, sound_tag) as sound:

        def read(path):
            done = sound.run(["cat", f"/{path}"])
            done.check_returncode()
            return done.stdout

        @contextmanager
        def open_target(damage):
            texts = damage.write | {p: f"{read(p)}\n{end}\n" for p, end in damage.append.items()}
            texts |= {path: read(path).replace(*pair) for path, pair in damage.swap.items()}
            texts |= {"/.wh.".join(path.rsplit("/", 1)): "" for path in damage.delete}
            entries = [file(path, text) for path, text in texts.items()]
            entries += [symlink(path, target) for path, target in damage.links.items()]
            variables = sound_image.environment | damage.env
            settings = json.loads(sound_image.config)["config"]
            settings["Env"] = [f"{name}={value}" for name, value in variables.items()]
            layer = memory_layer("damage", [*entries, directory("root", 0o700)])
            image = make_image([*sound_image.layers, layer], settings)
            with engine.loaded(image) as tag, container_target(engine, tag) as target:
                yield target

        yield open_target
