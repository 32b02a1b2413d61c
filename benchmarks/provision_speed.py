"""Times `gpurig provision` against a shell script, a second run, and ten hosts against one.

Run it from the checkout: `python -m benchmarks.provision_speed [real] [fleet]`. It needs
micromamba on the PATH. The hosts are containers on this machine, reached by SSH on loopback.
"""

import itertools
import os
import shlex
import shutil
import statistics
import sys
import tempfile
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from benchmarks.build_memory import measure
from gpurig.image.engine import Engine
from gpurig.lock.mirrors import conda_channel, pypi_index
from gpurig.store.http import ca_bundle
from tests.support.hosts import bare_host, host_image
from tests.support.python_repos import add_tiny_stack
from tests.support.running import GPURIG, default_lock, gpurig
from tests.support.server import serve

FLEET, ROUNDS = 10, 3
TARGETS = {"first run / script": 0.7, "second run / first run": 0.1, "ten hosts / one": 5.0}
CHILDREN_TIMES = ("children_user", "children_system")
FLAGS = ["--no-driver", "--no-verify"]
PYTHON = "apt-get -qq update; apt-get -qq install --no-install-recommends python3 python3-apt\n"


def timed(name, work):
    os.sync()  # So that the previous run's writes are not charged to this one.
    started = time.perf_counter()
    work()
    taken = time.perf_counter() - started
    print(f"{name}: {taken:.1f} s", flush=True)
    return taken


def script(lock):
    conda = [f"{it.name}={it.version}" for it in lock.conda.packages if "driver" not in it.name]
    wheels = [f"{wheel.name}=={wheel.version}" for wheel in lock.pypi.wheels]
    index = ["--index-url", pypi_index()] if pypi_index() else []
    create = ["create", "-qy", "-p", "/opt/env", "-c", conda_channel("conda-forge"), *conda]
    return f"""set -e
export DEBIAN_FRONTEND=noninteractive
export SSL_CERT_FILE=/ca.crt PIP_CERT=/ca.crt MAMBA_SSL_VERIFY=/ca.crt
apt-get -qq update
apt-get -qq install --no-install-recommends {shlex.join(lock.debian.requests)} >/dev/null
/micromamba {shlex.join(create)} pip
/opt/env/bin/python -m pip install -q --no-cache-dir {shlex.join([*index, *wheels])}
"""


def real(engine, folder):
    gpurig("provision", "--spec", "cuda10.2", "--write-vars", folder / "vars.yml").succeeded()
    certificates = ca_bundle() or "/etc/ssl/certs/ca-certificates.crt"
    volumes = [f"{shutil.which('micromamba')}:/micromamba:ro", f"{certificates}:/ca.crt:ro"]
    command = shlex.join(["sudo", "sh", "-c", script(default_lock())])

    def one_round(image):
        with bare_host(engine, folder, image, volumes=volumes) as host:
            yield timed("script", lambda: host.ssh(command))
        with bare_host(engine, folder, image) as host:
            flags = ["provision", "--spec", "cuda10.2", *host.flags, *FLAGS]
            for name in ("first run", "second run"):
                yield timed(name, lambda: gpurig(*flags, program=GPURIG, env=host.env).succeeded())

    with host_image(engine) as image:
        rounds = [list(one_round(image)) for _ in range(ROUNDS)]
    baseline, first, second = map(statistics.median, zip(*rounds, strict=True))
    return {"first run / script": first / baseline, "second run / first run": second / first}


def fleet(engine, folder):
    add_tiny_stack(folder / "conda-forge", folder / "simple")
    (folder / "gpurig.yaml").write_text("cuda: 10.2\npython: 3.10\npip: tree\n")
    times = {1: [], FLEET: []}
    with serve(folder) as server, host_image(engine, PYTHON) as image:
        env = {"GPURIG_CONDA_MIRROR": server.url, "GPURIG_PYPI_MIRROR": f"{server.url}/simple"}
        gpurig("provision", "--write-vars", "tiny.yml", cwd=folder, env=env).succeeded()
        # Sampling the memory slows a run, so that has a round of its own.
        for turn, count in itertools.product(range(ROUNDS + 1), times):
            with ExitStack() as running:
                hosts = [
                    running.enter_context(bare_host(engine, folder, image)) for _ in range(count)
                ]
                lines = (
                    f"h{it.port} ansible_host=127.0.0.1 ansible_port={it.port}\n" for it in hosts
                )
                (folder / "hosts").write_text("".join(lines))
                flags = ["--spec", folder / "gpurig.yaml", "--inventory", folder / "hosts", *FLAGS]
                flags += ["--key", hosts[0].key, "--", "-u", "admin"]
                if turn == ROUNDS:
                    controller_cost(count, flags, env | hosts[0].env)
                    continue
                run = partial(gpurig, "provision", *flags, program=GPURIG, env=env | hosts[0].env)
                times[count].append(timed(f"{count} host(s)", lambda run=run: run().succeeded()))
    return {"ten hosts / one": statistics.median(times[FLEET]) / statistics.median(times[1])}


def controller_cost(count, flags, env):
    """Prints what gpurig, Ansible and ssh's clients use. The hosts are not their children."""
    before = os.times()
    peak, _, _ = measure([*GPURIG, "provision", *map(str, flags)], env)
    after = os.times()
    seconds = sum(getattr(after, it) - getattr(before, it) for it in CHILDREN_TIMES)
    print(f"controller, {count} host(s): {seconds:.1f} s of processor time, {peak / 1e6:.0f} MB")


def main(*chosen):
    ratios = {}
    for case in (real, fleet):
        if not chosen or case.__name__ in chosen:
            with tempfile.TemporaryDirectory() as folder:
                ratios |= case(Engine(), Path(folder))
    for name, ratio in ratios.items():
        print(f"{name}: {ratio:.2f}, target {TARGETS[name]}")
    return any(ratio > TARGETS[name] for name, ratio in ratios.items())


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
