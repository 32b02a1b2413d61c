"""Names the files that commands write for a project, such as its bundle."""

from pathlib import Path

from gpurig.findings import BadInput
from gpurig.outputs import require_writable
from gpurig.spec.project import Project, default_tag


def project_name(project: Project) -> str:
    """Return the NAME of the project's default tag, gpurig:NAME."""
    return default_tag(project.spec_path).partition(":")[2]


def output_file(project: Project, output: str | None, default_ending: str) -> Path:
    """Return the path that --output gives, or else the project's name plus `default_ending`.

    A name like a spec's or a lock's is refused, so that a typo cannot overwrite either.
    """
    path = Path(output).expanduser() if output else Path(project_name(project) + default_ending)
    require_writable(path, "--output")
    if path.resolve() == project.spec_path.resolve() or path.suffix in (".yaml", ".yml", ".lock"):
        problem = f"--output {path} is named like a spec or a lock, which it would replace."
        raise BadInput.of("bad-flag", problem, f"End the name with {default_ending}.")
    return path
