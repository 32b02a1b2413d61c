"""Parsers for the spec values that describe the user's project and its build steps.

As in `values.py`, each returns the canonical form of one value, or raises BadValue.
"""

import re
from datetime import date

from packaging.utils import InvalidWheelFilename, canonicalize_name, parse_wheel_filename

from gpurig.credentials import has_credentials
from gpurig.frameworks import PACKAGES
from gpurig.frameworks.base import Package
from gpurig.spec import values
from gpurig.spec.addresses import git_address, is_address, is_ref
from gpurig.spec.model import NONE
from gpurig.spec.problems import quoted
from gpurig.spec.values import BadValue

_DATE = re.compile(r"([0-9]{4})([-/.])([0-9]{1,2})\2([0-9]{1,2})(?:[T ][0-9:.]+ ?[-+Z0-9:]*)?")
_FIRST_YEAR = 2010
_NAME = r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,99}"
_CONDA = re.compile(rf"(?:({_NAME})::)?({_NAME}) *((?:[=<>!~]|[0-9*])[\w.*+!<>=~,| ]{{0,200}})?")
_KEY_FOR_CONDA_NAME = {
    "python": "python",
    "cudatoolkit": "cuda",
    "cuda-version": "cuda",
    "cudnn": "cudnn",
    "nccl": "nccl",
    **{name: key for key, it in PACKAGES.items() for name in it.conda_names if it.only_by_key},
}
_IMAGE = re.compile(r"[A-Za-z0-9][\w./:-]{0,254}(@sha256:[0-9a-f]{64})?", re.ASCII)
_SET_BY_GPURIG = ("CUDA_HOME", "CUDA_PATH", "CUDA_VERSION")
_LONGEST_COMMAND = 20_000


def day(text: str) -> str | None:
    """Return a date as YYYY-MM-DD. The text must give the year first, and may add a time."""
    if text.lower() == NONE:
        return None
    found = _DATE.fullmatch(text) or re.fullmatch(r"([0-9]{4})()([0-9]{2})([0-9]{2})", text)
    try:
        if found and int(found[1]) >= _FIRST_YEAR:
            return date(int(found[1]), int(found[3]), int(found[4])).isoformat()
    except ValueError:
        pass
    problem = f"{quoted(text)} is not a day from {_FIRST_YEAR} on, with the year first."
    raise BadValue(problem, "Write it like 2020-07-15.")


def listed_path(text: str) -> str:
    """Return the normalised path for an item of a list, or for the source of a step."""
    return str(values.path(text))


def package_name(text: str) -> str:
    # conda has names such as _libgcc_mutex, whose canonical form starts with a dash.
    if not re.fullmatch(f"-?{_NAME}", text):
        raise BadValue(f"{quoted(text)} is not a package's name.", "Write it without a version.")
    return canonicalize_name(text)


def conda_package(text: str) -> str:
    """Return a conda-forge package and its version constraint, without the channel."""
    if not (found := _CONDA.fullmatch(text)):
        remedy = "Write a name with an optional version, as in ffmpeg or ffmpeg=4.3."
        raise BadValue(f"{quoted(text)} is not a conda package.", remedy)
    channel, name, version = found[1], found[2].lower(), (found[3] or "").strip()
    if channel not in (None, "conda-forge"):
        problem = f"gpurig installs from conda-forge only, not from {channel}."
        raise BadValue(problem, "Leave out the channel, or list the package under pip.")
    if key := _KEY_FOR_CONDA_NAME.get(name):
        problem = f"Listed here, {name} would not be checked against CUDA and the GPUs."
        raise BadValue(problem, f"Use the {key} key instead.")
    version = re.sub(r"(?<=[=<>!~,|]) +| +(?=[,|])", "", version)
    return f"{name} {version}" if re.match("[0-9*]", version) else name + version


def variable(text: str) -> str:
    """Return NAME=value unchanged, if it is safe to write into the lock and the image."""
    name, equals, value = text.partition("=")
    if not equals or not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]{0,199}", name):
        raise BadValue(f"{quoted(name)} is not a variable with a value.", "Write `NAME: value`.")
    if not value.isprintable():
        raise BadValue(f"{name} holds a line break or a control character.", "Use one line.")
    if name in _SET_BY_GPURIG:
        raise BadValue(f"{name} follows from cuda and prefix.", "Remove it.")
    if has_credentials(value):
        problem = f"{name} holds credentials, which would reach the lock and the image."
        raise BadValue(problem, "Set it when you run the image.")
    return text


def user(text: str) -> str | None:
    """Return the name of the account to create, or None for root."""
    if text.lower() in (NONE, "root"):
        return None
    if not re.fullmatch(r"[a-z_][a-z0-9_-]{0,31}", text):
        raise BadValue(
            f"{quoted(text)} is not a user's name.", "Write one in lower case, as in dev."
        )
    return text


def base(text: str) -> str | None:
    """Return the base image's reference, or the path of its archive."""
    if text.lower() == NONE or text.endswith(".tar"):
        return values.path(text)
    if not _IMAGE.fullmatch(text) or is_address(text):
        remedy = "Write NAME:TAG, NAME@sha256:DIGEST, or the path of a .tar from `docker save`."
        raise BadValue(f"{quoted(text)} is not an image.", remedy)
    return text


def module(text: str) -> str:
    if len(text) > 200 or not all(part.isidentifier() for part in text.split(".")):
        raise BadValue(
            f"{quoted(text)} is not a module.", "Write what follows `import`, as in cv2."
        )
    return text


def command(text: str) -> str:
    if "\0" in text or len(text) > _LONGEST_COMMAND:
        problem = f"A command is text of up to {_LONGEST_COMMAND:,} characters."
        raise BadValue(problem, "Move it into a script.")
    return text


def release_or_build(package: Package, text: str) -> str | None:
    """Parse a framework key that takes a release, a wheel's path or URL, or a step's name."""
    file = text.partition("#")[0].partition("?")[0].rpartition("/")[2]
    if file.endswith(".whl"):
        try:
            parse_wheel_filename(file.replace("%2B", "+").replace("%2b", "+"))
        except InvalidWheelFilename:
            raise BadValue(f"{quoted(file)} is not a wheel's name.", "Keep its name.") from None
        return archive(text)
    try:
        return values.optional_version(text, package.example)
    except BadValue:
        if text[:1].isalpha() and re.fullmatch(_NAME, text):
            return step_name(text)
        raise


def step_name(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_.-]{0,59}", text):
        raise BadValue(f"{quoted(text)} cannot name a step.", "Use letters, digits and dashes.")
    return canonicalize_name(text)


def archive(text: str) -> str:
    """Return an archive's local path, or its HTTP or HTTPS URL."""
    if not is_address(text):
        return listed_path(text)
    _refuse_credentials(text)
    if not re.fullmatch(r"https?://\S+", text):
        raise BadValue(f"{quoted(text)} is not an HTTP address.", "Give one, or a path.")
    return text


def repository(text: str) -> str:
    """Return the address of a git repository, which must hold no credentials."""
    _refuse_credentials(text)
    if address := git_address(text):
        return address
    remedy = "Give what you would give `git clone`. For a folder on this machine, use path."
    raise BadValue(f"{quoted(text)} is not a repository's address.", remedy)


def ref(text: str) -> str:
    """Return a git commit, tag or branch unchanged, if it is well formed."""
    if not is_ref(text):
        raise BadValue(f"{quoted(text)} is not a commit, tag or branch.", "Copy it from git.")
    return text


def _refuse_credentials(address: str) -> None:
    if has_credentials(address):
        problem = "The address holds credentials, and the lock and the image carry the spec."
        raise BadValue(problem, "Put them in ~/.netrc or in git's credential helper.")
