"""Opens a project: a spec with its requirements files and dotfiles, all read and checked."""

import os
import re
from dataclasses import dataclass, field, replace
from pathlib import Path

from gpurig import shipped
from gpurig.compat.check import check
from gpurig.findings import Faulty, Finding, has_errors
from gpurig.outputs import BUNDLE, SBOM, require_output
from gpurig.paths import user_path
from gpurig.spec.dotfiles import Dotfile, read_dotfiles
from gpurig.spec.extensions import has_runtime_compiler, stack_with_extensions
from gpurig.spec.framework_lines import with_requirements
from gpurig.spec.listed_frameworks import with_those_that_fit
from gpurig.spec.load import load_with_ancestors, path_in_spec
from gpurig.spec.locate import LOCAL_SPEC, locate_spec, lock_path
from gpurig.spec.model import CUDA_HOME, Spec
from gpurig.spec.requirements import Requirements
from gpurig.spec.run_settings import RunSettings


@dataclass(frozen=True)
class Project:
    """A spec that has passed its checks, and what was read from the files that it names."""

    spec_path: Path
    spec: Spec
    dotfiles: list[Dotfile]
    findings: list[Finding]  # Only warnings and notes, since an error stops `open_project`.
    ancestors: tuple[Path, ...]  # The specs that it extends, the direct parent first.
    # The lines of the requirements files, except those that name a framework.
    requirements: Requirements = field(default_factory=Requirements)
    # The spec plus the frameworks that its lists of packages name. None for a bundle's project.
    effective_spec: Spec | None = None
    run: RunSettings = field(default_factory=RunSettings)

    @property
    def folder(self) -> Path:
        return self.spec_path.parent.resolve()

    @property
    def is_on_disk(self) -> bool:
        """Whether the project was read from its files. A bundle's is made from the lock alone."""
        return self.effective_spec is not None

    @property
    def local_installer(self) -> Path | None:
        """The absolute path of the user's copy of NVIDIA's installer, if the spec names one."""
        path = self.spec.installer
        return path_in_spec(path, self.spec_path.parent).absolute() if path else None

    @property
    def input_files(self) -> list[Path]:
        """Every single file that the spec is made of or names, which no output may replace."""
        spec, folder = self.spec, self.spec_path.parent
        named = [spec.base, spec.installer, *spec.files, *(it.archive for it in spec.steps)]
        paths = [self.spec_path, self.lock_path, *self.ancestors, *self.requirements.files]
        paths += [line.path for line in self.requirements.lines if line.path]
        return paths + [path_in_spec(it, folder) for it in named if it]

    @property
    def lock_path(self) -> Path:
        return lock_path(self.spec_path)

    @property
    def dotfile_pins(self) -> dict[str, str] | None:
        """The sha256 of each of the user's dotfiles by path, or None for gpurig's default ones.

        The default dotfiles are not pinned, because a release that changed them would make every
        lock out of date.
        """
        if self.spec.dotfiles is None:
            return None
        return {dotfile.path: dotfile.sha256 for dotfile in self.dotfiles}


def open_project(name_or_path: str | None) -> Project:
    """Return the project for a `--spec` value. Raises Faulty if its stack does not fit."""
    path = locate_spec(name_or_path)
    loaded = load_with_ancestors(path)
    spec = loaded.spec
    effective_spec, requirements = with_requirements(spec, path.parent)
    effective_spec, of_listed = with_those_that_fit(effective_spec, requirements)
    keeps_nvcc = has_runtime_compiler(effective_spec, requirements)
    effective_spec = replace(effective_spec, runtime_compiler=keeps_nvcc)
    stack = stack_with_extensions(effective_spec, requirements, path)
    findings = [*check(stack), *of_listed, *requirements.findings]
    if has_errors(findings):
        raise Faulty(*findings)
    folder = path_in_spec(spec.dotfiles, path.parent) if spec.dotfiles else shipped.DOTFILES
    dotfiles, findings = read_dotfiles(folder), [*findings, licence_note(effective_spec)]
    return Project(
        path, spec, dotfiles, findings, loaded.ancestors, requirements, effective_spec, loaded.run
    )


def licence_note(spec: Spec) -> Finding:
    """Return the note that tells the user which of NVIDIA's licences the image comes under."""
    terms = f"The CUDA toolkit comes under NVIDIA's licence, at {CUDA_HOME}/EULA.txt in the image."
    if spec.cudnn or spec.nccl or any(it.build and it.build.cudnn for it in spec.stack.selections):
        terms += f" The terms of cuDNN and NCCL are in {CUDA_HOME}/share/licenses."
    remedy = "Building and using the image accepts it."
    if spec.has_nvcc or spec.runtime_compiler:
        remedy += " It does not let you pass on nvcc, so keep the image to your organisation."
    return Finding("nvidia-licence", "note", terms, remedy)


def default_tag(spec_path: Path) -> str:
    """Return gpurig:NAME, named after the spec's file or, for a gpurig.yaml, after its folder."""
    name = (
        Path(os.path.abspath(spec_path)).parent.name
        if spec_path.name == LOCAL_SPEC.name
        else spec_path.stem
    )
    version = re.sub(r"[^A-Za-z0-9_.-]+", "-", name).strip(".-")[:100]
    return f"gpurig:{version or 'latest'}"


def project_name(project: Project) -> str:
    """Return the NAME of the project's default tag, gpurig:NAME."""
    return default_tag(project.spec_path).partition(":")[2]


def output_file(project: Project, output: str | None, default_ending: str) -> Path:
    """Return the path that --output gives, or else the project's name plus `default_ending`."""
    path = user_path(output) if output else Path(project_name(project) + default_ending)
    kind = BUNDLE if default_ending.endswith(".tar") else SBOM
    require_output(path, "--output", kind, project.input_files)
    return path
