"""The lock's packages as pip and conda read them."""

import re
from collections.abc import Iterator

import yaml

from gpurig.credentials import without_credentials
from gpurig.export.document import Document
from gpurig.findings.messages import some
from gpurig.frameworks import INDEXES, enabled_bridges
from gpurig.lock.model import Lock, Source, Wheel
from gpurig.spec.addresses import split_ref
from gpurig.spec.project import Project, project_name


def requirements(project: Project, lock: Lock) -> Document:
    """pip checks either every line's hash or none, and a repository or a folder can have none."""
    packages = lock.pypi.installed.packages
    has_hashes = not any(it.commit or str(it.origin).startswith("./") for it in packages)
    lines = [_line(it) + f" --hash=sha256:{it.sha256}" * has_hashes for it in packages]
    lost = [f"Python {lock.python} for x86-64 Linux, which these pins need", f"CUDA {lock.cuda}"]
    lost += [f"conda's {some(project.spec.conda)}"] * bool(project.spec.conda)
    lost += ["a framework from conda-forge"] * ("+conda" in str(lock.spec))
    lost += [] if has_hashes else ["the hashes"]
    return Document(
        "".join(f"{it}\n" for it in (*_indexes(lock), *lines)), [*lost, *_lost(project, lock)]
    )


def conda(project: Project, lock: Lock) -> Document:
    # The stub of the driver's library is for linking alone, and belongs to a later CUDA.
    packages = [it for it in lock.conda.packages if not it.name.startswith("cuda-driver")]
    builds = (re.sub(r"\.(conda|tar\.bz2)$", "", it.file).rpartition("-")[2] for it in packages)
    pins = [f"{it.name}={it.version}={build}" for it, build in zip(packages, builds, strict=True)]
    wheels = [*_indexes(lock), *map(_line, lock.pypi.installed.packages)]
    environment = {
        "name": project_name(project),
        "channels": ["conda-forge", "nodefaults"],
        "dependencies": [
            *pins,
            *["pip"] * all(it.name != "pip" for it in packages),
            {"pip": wheels},
        ],
    }
    has_toolkit = any(it.layer == "cuda" for it in packages)
    lost = [
        "the hashes",
        *[f"CUDA {lock.cuda}"] * (not has_toolkit),
        *["nvcc"] * bool(lock.compiler),
    ]
    return Document(yaml.safe_dump(environment, sort_keys=False), [*lost, *_lost(project, lock)])


def _line(it: Wheel | Source) -> str:
    if not it.origin:
        return f"{it.name}=={it.version}"
    if it.origin.startswith("./"):
        return ("-e " if isinstance(it, Source) and it.editable is not None else "") + it.origin
    address = f"{split_ref(it.origin)[0]}@{it.commit}" if it.commit else it.origin
    folder = (
        f"#subdirectory={it.subdirectory}" if isinstance(it, Source) and it.subdirectory else ""
    )
    return f"{it.name} @ {address}{folder}"


def _indexes(lock: Lock) -> Iterator[str]:
    """Yield the publisher's index for a build such as torch 1.7.1+cu101."""
    for index in INDEXES:
        wheel = lock.wheel(index.distributions[0])
        if wheel and not wheel.origin and "+" in wheel.version:
            release, _, tag = wheel.version.partition("+")
            address = without_credentials(index.address)
            yield f"--extra-index-url {address}/{index.folder(release, tag)}"


def _lost(project: Project, lock: Lock) -> Iterator[str]:
    spec = project.spec
    parts = {
        f"Debian's {some(spec.apt)}": spec.apt,
        "the steps": spec.steps,
        "the variables under env": spec.env,
        "the compilers that build its sources": lock.pypi.sources,
        "the requirements' own indexes": project.requirements.indexes,
        "the bridge from a framework to this CUDA": enabled_bridges(lock.features),
        "gpurig's patches to installed files": True,
    }
    return (text for text, applies in parts.items() if applies)
