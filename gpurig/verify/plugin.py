"""The pytest plugin that gives tests/verify its fixtures and records each check's result."""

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

# A user ID for which no image has an account.
UNKNOWN_USER = 1234
_LONGEST_DETAIL = 1500


@dataclass(frozen=True)
class Assignment:
    """What the pytest process is to check. It is pickled and passed with --assignment."""

    target: Target
    lock: Lock | None
    gpu_run: GpuRun
    # The file that gets one line of JSON for each check.
    results: Path
    installation: Installation


_ASSIGNMENT = pytest.StashKey[Assignment]()


class TargetBackend(BaseBackend):
    """Lets testinfra run its commands through a gpurig `Target`.

    testinfra's backends have no time limit, and its chroot backend ignores the image's ENV.
    """

    NAME = "gpurig"

    def __init__(self, target: Target, user: int) -> None:
        super().__init__("target")
        self._target, self._user = target, user

    def get_encoding(self) -> str:
        return "utf-8"

    def run(self, command: str, *args: str, **kwargs: Any) -> CommandResult:
        line = self.get_command(command, *args)
        process = self._target.run(["/bin/sh", "-c", line], self._user)
        return self.result(process.returncode, line.encode(), process.stdout, process.stderr)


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
    """Deselect the checks of things that the spec lacks.

    They are not skipped, so that a skip always means that something went unchecked.
    """
    lock, gpu_run = config.stash[_ASSIGNMENT].lock, config.stash[_ASSIGNMENT].gpu_run
    if lock is None:
        items[:] = [item for item in items if _applies_without_a_lock(item, gpu_run)]
        return
    available = lock.parts
    available |= {"nvcc"} if lock.compiler else set()
    installation = config.stash[_ASSIGNMENT].installation
    available.add("host" if installation.manifest else "image")
    if installation.layout.is_default:
        available.add("default-prefix")
    else:
        # Without sudo, the apt packages may not have been installed.
        available -= {deb.name for deb in lock.debian.extra}

    def applies(item: pytest.Item) -> bool:
        if item.get_closest_marker("shipped_dotfiles") and lock.dotfiles is not None:
            return False
        if not all(marker.kwargs["that"](lock) for marker in item.iter_markers("needs_lock")):
            return False
        return all(available.issuperset(marker.args) for marker in item.iter_markers("needs"))

    items[:] = filter(applies, items)


def _applies_without_a_lock(item: pytest.Item, gpu_run: GpuRun) -> bool:
    """Tell whether `item` is a GPU check that needs no framework, or one that the target has."""
    results = [it for checks in gpu_run.frameworks.values() for it in checks.items()]
    present = {name for name, result in results if "absent" not in result}
    framework_check = item.name.partition("[")[2].rstrip("]")
    return bool(item.get_closest_marker("gpu")) and framework_check in {"", *present}


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    if call.excinfo and isinstance(call.excinfo.value, ToolFailed):
        # The container engine failed, which says nothing about the image.
        pytest.exit(str(call.excinfo.value))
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
    """Return the message with which a check failed or was skipped."""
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
    """The target as a user with no account sees it, as under `docker run --user 1234`.

    On a host, this is the user who logs in.
    """
    return _host(target, UNKNOWN_USER)


@pytest.fixture(scope="session")
def python(target: Target, layout: Layout) -> Callable[..., Any]:
    """A function that runs code in the target's Python, and returns its variable `result`.

    Keyword arguments become global variables of the code. All values travel as JSON.
    """

    def run(code: str, **variables: object) -> Any:
        before = "import json, sys\nglobals().update(json.loads(sys.argv[1]))\n"
        source = f"{before}{dedent(code)}\nprint('\\n' + json.dumps(result))"
        process = target.run(
            [f"{layout.prefix}/bin/python", "-B", "-c", source, json.dumps(variables)]
        )
        if process.returncode != 0:
            last_lines = "\n".join(process.stderr.strip().splitlines()[-4:])
            pytest.fail(
                f"Python ended with status {process.returncode}:\n{last_lines}", pytrace=False
            )
        return json.loads(process.stdout.splitlines()[-1])

    return run
