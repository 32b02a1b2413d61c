"""The pytest plugin that gives tests/verify its target and records each outcome."""

import json
import pickle
from collections.abc import Callable, Generator
from dataclasses import asdict, dataclass
from pathlib import Path
from textwrap import dedent
from typing import Any

import pytest
from testinfra.backend.base import BaseBackend, CommandResult
from testinfra.host import Host

from gpurig.findings import ToolFailed
from gpurig.layers.environment import Layout
from gpurig.lock.model import Lock
from gpurig.target.base import Target
from gpurig.verify.gpu import GpuRun
from gpurig.verify.installation import Installation
from gpurig.verify.report import Check

# An ID that no image has an account for.
UNKNOWN_USER = 1234
_LONGEST_DETAIL = 1500


@dataclass(frozen=True)
class Assignment:
    target: Target
    lock: Lock | None
    gpu_run: GpuRun
    results: Path  # Gets one line of JSON for each check.
    installation: Installation


_ASSIGNMENT = pytest.StashKey[Assignment]()


class TargetBackend(BaseBackend):
    """testinfra's own backends have no time limit, and its chroot one ignores the image's ENV."""

    NAME = "gpurig"

    def __init__(self, target: Target, user: int) -> None:
        super().__init__("target")
        self._target, self._user = target, user

    def get_encoding(self) -> str:
        return "utf-8"

    def run(self, command: str, *args: str, **kwargs: Any) -> CommandResult:
        line = self.get_command(command, *args)
        done = self._target.run(["/bin/sh", "-c", line], self._user)
        return self.result(done.returncode, line.encode(), done.stdout, done.stderr)


def _host(target: Target, user: int) -> Host:
    backend = TargetBackend(target, user)
    host = Host(backend)
    backend.set_host(host)
    return host


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--assignment", type=Path, required=True)


def pytest_configure(config: pytest.Config) -> None:
    config.stash[_ASSIGNMENT] = pickle.loads(config.getoption("assignment").read_bytes())
    for marker in (
        "finding(code): the finding that a failure gives",
        "needs(*names): applies only to a lock with these packages or nvcc; or to an image, a "
        "host or the default-prefix",
        "needs_lock(that): applies only to a lock for which this function returns true",
        "shipped_dotfiles: applies only to gpurig's own dotfiles",
        "gpu: launches kernels",
    ):
        config.addinivalue_line("markers", marker)


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    """A check of something that the spec lacks is left out, so that a skip always matters."""
    lock, gpu_run = config.stash[_ASSIGNMENT].lock, config.stash[_ASSIGNMENT].gpu_run
    if lock is None:
        items[:] = [item for item in items if _applies_without_a_lock(item, gpu_run)]
        return
    locked = lock.parts
    locked |= {"nvcc"} if lock.compiler else set()
    installation = config.stash[_ASSIGNMENT].installation
    locked.add("host" if installation.manifest else "image")
    if installation.layout.is_default:
        locked.add("default-prefix")
    else:
        # Without sudo, the apt packages may not have been installed.
        locked -= {deb.name for deb in lock.debian.extra}

    def applies(item: pytest.Item) -> bool:
        if item.get_closest_marker("shipped_dotfiles") and lock.dotfiles is not None:
            return False
        if not all(marker.kwargs["that"](lock) for marker in item.iter_markers("needs_lock")):
            return False
        return all(locked.issuperset(marker.args) for marker in item.iter_markers("needs"))

    items[:] = filter(applies, items)


def _applies_without_a_lock(item: pytest.Item, gpu_run: GpuRun) -> bool:
    """The GPU checks, for whichever frameworks the target turned out to have."""
    outcomes = [it for checks in gpu_run.frameworks.values() for it in checks.items()]
    present = {name for name, outcome in outcomes if "absent" not in outcome}
    framework_check = item.name.partition("[")[2].rstrip("]")
    return bool(item.get_closest_marker("gpu")) and framework_check in {"", *present}


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    if call.excinfo and isinstance(call.excinfo.value, ToolFailed):
        pytest.exit(str(call.excinfo.value))  # The engine failed, not the image.
    report = yield
    if report.when == "call" or not report.passed:
        finding = item.get_closest_marker("finding")
        check = Check(
            name=item.name.removeprefix("test_"),
            outcome=report.outcome,
            detail=_detail(call),
            code=finding.args[0] if finding else "verify-failed",
            uses_gpu=item.get_closest_marker("gpu") is not None,
        )
        with item.config.stash[_ASSIGNMENT].results.open("a") as results:
            results.write(json.dumps(asdict(check)) + "\n")
    return report


def _detail(call: pytest.CallInfo[None]) -> str:
    if call.excinfo is None:
        return ""
    # What follows a check's own message is pytest's restatement of the assertion.
    return str(call.excinfo.value).split("\nassert ")[0].strip()[:_LONGEST_DETAIL]


@pytest.fixture(scope="session")
def target(pytestconfig: pytest.Config) -> Target:
    return pytestconfig.stash[_ASSIGNMENT].target


@pytest.fixture(scope="session")
def lock(pytestconfig: pytest.Config) -> Lock | None:
    return pytestconfig.stash[_ASSIGNMENT].lock


@pytest.fixture(scope="session")
def installation(pytestconfig: pytest.Config) -> Installation:
    return pytestconfig.stash[_ASSIGNMENT].installation


@pytest.fixture(scope="session")
def layout(installation: Installation) -> Layout:
    return installation.layout


@pytest.fixture(scope="session")
def gpu_run(pytestconfig: pytest.Config) -> GpuRun:
    return pytestconfig.stash[_ASSIGNMENT].gpu_run


@pytest.fixture(scope="session")
def host(target: Target) -> Host:
    return _host(target, user=0)


@pytest.fixture(scope="session")
def stranger(target: Target) -> Host:
    """The target as `docker run --user 1234` sees it. On a host, it is the user who logs in."""
    return _host(target, UNKNOWN_USER)


@pytest.fixture(scope="session")
def python(target: Target, layout: Layout) -> Callable[..., Any]:
    """Runs code in the target's Python with the given variables, and returns its `result`."""

    def run(code: str, **variables: object) -> Any:
        before = "import json, sys\nglobals().update(json.loads(sys.argv[1]))\n"
        source = f"{before}{dedent(code)}\nprint('\\n' + json.dumps(result))"
        done = target.run(
            [f"{layout.prefix}/bin/python", "-B", "-c", source, json.dumps(variables)]
        )
        if done.returncode != 0:
            last_lines = "\n".join(done.stderr.strip().splitlines()[-4:])
            pytest.fail(f"Python ended with status {done.returncode}:\n{last_lines}", pytrace=False)
        return json.loads(done.stdout.splitlines()[-1])

    return run
