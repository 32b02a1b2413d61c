"""A spec with everything that belongs to it, read and checked."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from gpurig import shipped
from gpurig.compat.check import check
from gpurig.findings import Faulty, Finding, has_errors
from gpurig.spec.dotfiles import Dotfile, read_dotfiles
from gpurig.spec.framework_lines import with_requirements
from gpurig.spec.load import load_with_ancestors, path_in_spec
from gpurig.spec.locate import LOCAL_SPEC, locate_spec, lock_path
from gpurig.spec.model import CUDA_HOME, Spec
from gpurig.spec.requirements import Requirements


@dataclass(frozen=True)
class Project:
    spec_path: Path
    spec: Spec
    dotfiles: list[Dotfile]
    findings: list[Finding]  # Warnings and notes.
    ancestors: tuple[Path, ...]  # The specs that it extends, the nearest first.
    # The requirements files' lines, without those for frameworks.
    requirements: Requirements = field(default_factory=Requirements)
    # The spec with the frameworks that those files ask for. None for a bundle's project.
    effective_spec: Spec | None = None

    @property
    def is_on_disk(self) -> bool:
        """False for one that was made from a lock alone, as a bundle's is."""
        return self.effective_spec is not None

    @property
    def local_installer(self) -> Path | None:
        typed = self.spec.installer
        return path_in_spec(typed, self.spec_path.parent).absolute() if typed else None

    @property
    def lock_path(self) -> Path:
        return lock_path(self.spec_path)

    @property
    def dotfile_pins(self) -> dict[str, str] | None:
        """gpurig's own dotfiles are not pinned, or each release would outdate every lock."""
        if self.spec.dotfiles is None:
            return None
        return {dotfile.path: dotfile.sha256 for dotfile in self.dotfiles}


def open_project(name_or_path: str | None) -> Project:
    path = locate_spec(name_or_path)
    loaded = load_with_ancestors(path)
    spec = loaded.spec
    effective_spec, requirements = with_requirements(spec, path.parent)
    findings = [*check(effective_spec.stack), *requirements.findings]
    if has_errors(findings):
        raise Faulty(*findings)
    folder = path_in_spec(spec.dotfiles, path.parent) if spec.dotfiles else shipped.DOTFILES
    dotfiles, findings = read_dotfiles(folder), [*findings, licence_note(spec)]
    return Project(path, spec, dotfiles, findings, loaded.ancestors, requirements, effective_spec)


def licence_note(spec: Spec) -> Finding:
    terms = f"The CUDA toolkit comes under NVIDIA's licence, at {CUDA_HOME}/EULA.txt in the image."
    if spec.cudnn or spec.nccl:
        terms += f" The terms of cuDNN and NCCL are in {CUDA_HOME}/share/licenses."
    remedy = "Building and using the image accepts it."
    if spec.has_nvcc:
        remedy += " It does not let you pass on nvcc, so keep the image to your organisation."
    return Finding("nvidia-licence", "note", terms, remedy)


def default_tag(spec_path: Path) -> str:
    """gpurig:NAME, after the spec's file or, for a gpurig.yaml, after its folder."""
    name = spec_path.absolute().parent.name if spec_path.name == LOCAL_SPEC.name else spec_path.stem
    version = re.sub(r"[^A-Za-z0-9_.-]+", "-", name).strip(".-")[:100]
    return f"gpurig:{version or 'latest'}"
