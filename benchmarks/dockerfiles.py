"""The two Dockerfiles that gpurig is measured against, for the packages of a lock.

Both start from a Debian base that is made here, and install the locked versions with bytecode.
"""

import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from uv import find_uv_bin

from gpurig.layers.plan import BIG_WHEEL_BYTES
from gpurig.lock.mirrors import conda_channel, debian_mirrors, pypi_index
from gpurig.lock.model import RELEASE_SUITE, Lock
from gpurig.store.http import ca_bundle

_HEAD = """\
FROM {base}
ARG PIP_INDEX_URL
ARG CONDA_CHANNEL
ENV DEBIAN_FRONTEND=noninteractive PATH=/opt/env/bin:$PATH
ENV SSL_CERT_FILE=/etc/builder.crt PIP_CERT=/etc/builder.crt MAMBA_SSL_VERIFY=/etc/builder.crt
COPY builder.crt /etc/builder.crt
"""
_CONDA = 'micromamba create -y -p /opt/env --override-channels -c "$CONDA_CHANNEL"'

ORDINARY = f"""\
{_HEAD}
RUN apt-get update && apt-get install -y --no-install-recommends {{apt}} \\
    && rm -rf /var/lib/apt/lists/* /var/cache/apt/archives/*.deb
COPY micromamba /usr/local/bin/
RUN {_CONDA} {{conda}} pip && micromamba clean --all --force-pkgs-dirs -y
RUN pip install --no-cache-dir {{big}} {{small}} {{added}}
"""

# Each group of wheels has a folder, or uv would compile the earlier groups' bytecode again.
_UV = (
    "RUN --mount=type=cache,id={cache}-uv,target=/cache --mount=source=uv,target=/usr/bin/uv \\\n"
    '    uv pip install ${{PIP_INDEX_URL:+--default-index "$PIP_INDEX_URL"}} \\\n'
    "    --python /opt/env/bin/python --cache-dir /cache --system-certs --link-mode copy \\\n"
    "    --compile-bytecode --no-deps --target"
)
TUNED = f"""\
{_HEAD}
RUN --mount=type=cache,id={{cache}}-debs,target=/var/cache/apt \\
    --mount=type=cache,id={{cache}}-lists,target=/var/lib/apt/lists \\
    apt-get update && apt-get install -y --no-install-recommends {{apt}}
RUN --mount=type=cache,id={{cache}}-conda,target=/cache \\
    --mount=source=micromamba,target=/usr/bin/micromamba \\
    {_CONDA} --root-prefix /cache --no-deps {{conda}} \\
    && python -m compileall -q -j0 -x 'tests?/' /opt/env/lib
ENV PYTHONPATH=/opt/big:/opt/small:/opt/added
{_UV} /opt/big {{big}}
{_UV} /opt/small {{small}}
"""
TUNED_ADDITION = f"{_UV} /opt/added {{added}}\n"


def dockerfile(
    tuned: bool, lock: Lock, base: str, cache: str, apt: Sequence[str], pip: Sequence[str]
) -> str:
    """`cache` names BuildKit's cache mounts. `apt` and `pip` are additions to the lock."""
    pins = {f"{it.name}=={it.version}": it.size for it in lock.pypi.wheels}
    # gpurig takes one stub from cuda-driver-dev, which would bring CUDA 12 along here.
    conda = [it for it in lock.conda.packages if not it.name.startswith("cuda-driver")]
    return (TUNED + TUNED_ADDITION * bool(pip) if tuned else ORDINARY).format(
        base=base,
        cache=cache,
        apt=" ".join(["ca-certificates", *lock.debian.requests, *apt]),
        conda=" ".join(f"{it.name}=={it.version}" for it in conda),
        big=" ".join(pin for pin, size in pins.items() if size >= BIG_WHEEL_BYTES),
        small=" ".join(pin for pin, size in pins.items() if size < BIG_WHEEL_BYTES),
        added=" ".join(pip),
    )


def fill_context(folder: Path) -> None:
    shutil.copy(program("micromamba"), folder / "micromamba")
    shutil.copy(find_uv_bin(), folder / "uv")
    shutil.copy(ca_bundle() or "/etc/ssl/certs/ca-certificates.crt", folder / "builder.crt")


def base_command(tag: str) -> list[str]:
    """Make an equivalent of debian:bookworm-slim, which cannot be pulled without a registry."""
    skipped = [f"path-exclude=/usr/share/{it}/*" for it in ("doc", "info", "locale", "man")]
    make = [program("mmdebstrap"), "--variant=apt", *(f"--dpkgopt={it}" for it in skipped)]
    # This file keeps the engine from reusing anything of an earlier round.
    salt = f'--customize-hook=echo {tag} >"$1/etc/round"'
    mirror = f"deb {debian_mirrors(RELEASE_SUITE, None)[0]} {RELEASE_SUITE} main"
    script = 'set -o pipefail; "${@:2}" | docker import - "$1"'
    return ["bash", "-c", script, "bash", tag, *make, salt, RELEASE_SUITE, "-", mirror]


def build_command(docker: str, folder: Path, tag: str) -> list[str]:
    arguments = {"CONDA_CHANNEL": conda_channel("conda-forge"), "PIP_INDEX_URL": pypi_index()}
    flags = [f"--build-arg={name}={value}" for name, value in arguments.items() if value]
    build = [docker, "build", "--network=host", "--progress=plain", "--tag", tag, *flags]
    return ["env", "DOCKER_BUILDKIT=1", *build, str(folder)]


def docker_with_buildkit() -> str:
    """From release 23 the docker command needs its buildx plug-in for that."""
    for docker in filter(None, (shutil.which("docker"), shutil.which("/usr/bin/docker"))):
        asked = ["env", "DOCKER_BUILDKIT=1", docker, "build", "--help"]
        if "--progress" in subprocess.run(asked, capture_output=True, text=True).stdout:
            return docker
    sys.exit("No docker command here can use BuildKit. Install its buildx plug-in.")


def program(name: str) -> str:
    return shutil.which(name) or sys.exit(f"The Dockerfiles need {name}, which is not on PATH.")
