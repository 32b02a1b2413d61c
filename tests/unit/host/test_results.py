import pytest

from gpurig.host.results import PlayResult

PROGRESS = "Get:1 bookworm/main amd64 make amd64 4.3-4.1 [396 kB]\r\n" * 100
NOT_FETCHED = "E: Failed to fetch dkms_3.0.10-8_all.deb  404  Not Found"
NOT_BUILT = "Error! Bad return status for module build on kernel: 6.1.0-40-amd64"


def problem_of(text, output):
    play = PlayResult("box")
    failed = {"event": "failed", "task": "Install", "text": text, "output": output}
    play.take(failed | {"connection": None, "prefix": None, "findings": []})
    [error] = play.findings
    assert (error.code, play.exit_status) == ("task-failed", 3)
    return error.problem


@pytest.mark.parametrize(
    ("text", "output", "cause"),
    [
        (PROGRESS + NOT_FETCHED, PROGRESS, NOT_FETCHED),
        (PROGRESS, PROGRESS + NOT_BUILT, NOT_BUILT),
    ],
)
def test_long_output_does_not_hide_the_cause(text, output, cause):
    problem = problem_of(text, output)
    assert (cause in problem, "\r" in problem, len(problem) < 2100) == (True, False, True)


@pytest.mark.parametrize(("text", "output"), [("No.\n", ""), ("", "No.\r\n")])
def test_short_failure_is_quoted_whole(text, output):
    assert problem_of(text, output) == 'The task "Install" failed: No.'
