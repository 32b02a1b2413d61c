import gzip
import io
import json
import re
import textwrap

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpurig.doctor.causes import causes
from gpurig.doctor.logs import text as log_text
from gpurig.doctor.logs.diagnose import diagnose_failure, diagnose_file, diagnose_text
from gpurig.doctor.logs.messages import all_phrases, messages
from gpurig.doctor.logs.search import Phrase
from gpurig.findings import Finding
from tests.support.running import gpurig
from tests.support.sample_logs import BLAMELESS, SAMPLES

CASES = [(code, log) for code, logs in SAMPLES.items() for log in logs]
NO_KERNEL = "RuntimeError: CUDA error: no kernel image is available for execution on the device"


def prefixed(prefix):
    return lambda log: "\n".join(
        prefix + line for whole in log.splitlines() for line in textwrap.wrap(whole, 37)
    )


MANGLINGS = {
    "as printed": str,
    "wrapped at words": prefixed("    "),
    "wrapped within words": lambda log: "\r\n".join(re.findall(".{1,23}", log)),
    "json": lambda log: json.dumps({"error": prefixed("")(log)}),
    "json twice": lambda log: json.dumps(json.dumps(prefixed("")(log))),
    "repr": lambda log: repr(prefixed("")(log).encode()),
    "syslog": prefixed("Mar  3 09:15:02 gpu-7 kernel: [  12.345678] NVRM: "),
    "journal": prefixed("2026-03-03T09:15:02+01:00 gpu-7 python3[4242]: "),
    "buildkit": prefixed("#12 34.56 "),
    "actions": prefixed("2026-03-03T09:15:02.1234567Z "),
    "kubernetes": prefixed("2026-03-03T09:15:02.123456789Z stderr F "),
    "compose": prefixed("trainer-1  | "),
    "torchrun": prefixed("[rank3]: "),
    "quoted": prefixed("> "),
    "boxed": prefixed("\u2502 "),
    "coloured": lambda log: re.sub(r"(\w+)", "\x1b[1;31m\\1\x1b[0m", log),
    "colours spelt out": lambda log: json.dumps(re.sub(r"(\w+)", "\x1b[91m\\1\x1b[m", log)),
    "curly quotes": lambda log: log.replace("'", "\u2019").replace(" ", "\u00a0"),
    "docker's log": lambda log: "\n".join(
        json.dumps({"log": f"{line}\n", "stream": "stderr", "time": "0"}, separators=",:")
        for line in prefixed("")(log).splitlines()
    ),
}


def errors(log):
    return [finding.code for finding in diagnose_text(log) if finding.severity == "error"]


@pytest.mark.parametrize("mangling", MANGLINGS)
def test_causes_come_first_however_the_log_was_kept(mangling):
    found = [(errors(MANGLINGS[mangling](log))[:1], log) for _, log in CASES]
    assert found == [([code], log) for code, log in CASES]


@pytest.mark.parametrize("log", BLAMELESS)
def test_environment_is_not_blamed(log):
    assert errors(log) == []


def test_tables_are_sound():
    named = {code for message in messages() for code in message.causes}
    assert named == set(causes()) == {*SAMPLES, "no-gpu", "own-code", "harmless"}
    for phrase in all_phrases():
        # Short openings and open-ended repeats would make the search slow.
        assert len(phrase.opening) >= 3, phrase
        assert not re.search(
            r"[*+]|,\}", re.sub(r"\\.|\[[^\]]*\]", "", phrase.regex.pattern.decode())
        )
    shared = [code for message in messages() if message.causes[1:] for code in message.causes]
    assert [code for code in shared if not causes()[code].tell] == []


def test_several_causes_are_ranked_and_told_apart():
    first, second = diagnose_text(NO_KERNEL)
    assert [(it.code, it.severity) for it in (first, second)] == [
        ("gpu-too-new", "error"),
        ("gpu-too-old", "warning"),
    ]
    assert first.remedy.startswith("It is this if")


@pytest.mark.parametrize(
    ("log", "code", "expected"),
    [
        (f"GPU 0: Tesla K80\nPyTorch version: 2.1.2+cu121\n{NO_KERNEL}", "gpu-too-old", "2.0.1"),
        (
            f"{NO_KERNEL}\nNVIDIA A100-PCIE-40GB\ntorch   1.9.1+cu102",
            "gpu-too-new",
            'torch==1.9.1+cu111 torchvision==0.10.1+cu111 "numpy<2" --extra-index-url',
        ),
        (f"GeForce GTX 1070\n{NO_KERNEL}", "gpu-too-old", "--gpu sm_61"),
        (SAMPLES["driver-too-old"][0], "driver-too-old", "torch==2.0.1"),
        (SAMPLES["driver-too-old"][1], "driver-too-old", "needs driver 535.54.03"),
        (SAMPLES["driver-too-new"][0], "driver-too-new", "nvidia-tesla-470-kernel-dkms"),
        (SAMPLES["gcc-too-new"][0], "gcc-too-new", "g++-11"),
        (SAMPLES["python-mismatch"][1], "python-mismatch", "python=3.9"),
        (
            "libcudart.so.10.1: cannot open shared object",
            "cuda-library-missing",
            "cudatoolkit=10.1",
        ),
        (SAMPLES["image-deleted"][0], "image-deleted", "--cuda 10.1"),
    ],
)
def test_versions_in_the_log_are_used(log, code, expected):
    first = diagnose_text(log)[0]
    assert (first.code, expected in first.problem + first.remedy) == (code, True), first


def test_a_driver_that_is_new_enough_is_not_the_likeliest():
    log = "Driver Version: 535.54.03\ntorch==2.0.1+cu118\ncudaErrorInsufficientDriver"
    assert errors(log) == ["container-without-gpu"]


def test_an_unfamiliar_message_is_only_a_warning():
    [finding] = diagnose_text("fatal: the plug-in wants libcublas, which is missing")
    assert (finding.code, finding.severity) == ("cuda-library-missing", "warning")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"])
def test_encodings(tmp_path, encoding):
    (tmp_path / "log").write_bytes(f"Gr\u00fc\u00dfe\r\n\r\n{NO_KERNEL}\r\n".encode(encoding))
    first = diagnose_file(str(tmp_path / "log")).findings[0]
    assert first.problem.endswith(f"Line 3: {NO_KERNEL}")


@pytest.mark.parametrize("cut", [1, 40, len(NO_KERNEL) - 1])
def test_message_across_two_pieces(cut):
    lines, rest = divmod(2 * log_text.PIECE_BYTES - cut - 1, 10)
    first = diagnose_text("loss 0.12\n" * lines + " " * rest + NO_KERNEL)[0]
    assert f"Line {lines + 1}: {NO_KERNEL[:60]}" in first.problem


def test_pieces_stay_small_without_line_breaks():
    stream = io.BytesIO(b"x" * 5 * log_text.PIECE_BYTES)
    sizes = [len(piece.text) for piece in log_text.pieces(stream, "log")]
    assert max(sizes) <= log_text.PIECE_BYTES + log_text.OVERLAP_BYTES + 1


FRAGMENTS = [
    *(log for _, log in CASES),
    *("torch==0.0", "torch 9.99.9+cu00", "found version 0000", "Driver Version: 000.0"),
    *("CUDA capability 0.0", "gcc version 0.0", "condition: cuda>=99.9", "Python 2.0.1"),
    *("torchvision 0.99.0+cpu", "Tesla K80", "RTX 5090", "\x1b[", "\\u12", "\0", "-arch=sm_00"),
]


@given(st.lists(st.sampled_from(FRAGMENTS) | st.text(max_size=9), max_size=7))
def test_any_mixture_is_diagnosed_without_control_characters(parts):
    for finding in diagnose_text("\n".join(parts)):
        assert finding.remedy
        assert finding.problem.replace("\n", "").isprintable()


def test_command_reads_standard_input():
    ran = gpurig("doctor", "--log", "-", "--json", input=f"Tesla K40c\n{NO_KERNEL}")
    assert (ran.status, ran.errors[0]["code"], ran.json["found"]) == (
        1,
        "gpu-too-old",
        {"gpu": "k40"},
    )
    ran = gpurig("doctor", "--log", "-", "--json", input="epoch 1 done")
    assert (ran.status, ran.json["findings"][0]["code"]) == (0, "unknown")


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        (["--log", "absent"], "No such file"),
        (["--log", "."], "Is a directory"),
        (["--log", "-"], "empty"),
        (["--log", "log.gz"], "gzip"),
        (["--log", "-", "--local"], "one thing"),
        (["--host", "a b"], "not an address"),
        (["--host=-oProxyCommand=x"], "not an address"),
        (["--python", "/absent/python"], "did not run"),
    ],
)
def test_bad_input(tmp_path, flags, expected):
    (tmp_path / "log.gz").write_bytes(gzip.compress(b"text"))
    ran = gpurig("doctor", *flags, "--json", cwd=tmp_path)
    assert (ran.status, expected in ran.errors[0]["problem"]) == (2, True)


def test_a_failure_is_diagnosed_from_what_it_quotes():
    quoting = Finding("verify-failed", "error", f"a check failed: {SAMPLES['numpy-abi'][0]}", "")
    predicting = Finding("gpu-too-new", "error", NO_KERNEL, "", fix={"cuda": "11.1"})
    assert [it.code for it in diagnose_failure([quoting, predicting])] == ["numpy-abi"]


@pytest.mark.parametrize(
    ("pattern", "closings"),
    [
        (r"cudart.{0,160}?outofmemory", [b"outofmemory"]),
        (r"libcuda.{0,9}(notfound|libx\.so)", [b"notfound", b"libx.so"]),
        (r"kernel.{0,9}(not(be)?found|missing)", []),
        (r"kernel.{0,9}(missing|absent)?", []),
        (r"kernel.{0,9}(?!missing|absent)", []),
        (r"kernel.{0,9}headers?", []),
    ],
)
def test_only_what_every_match_ends_with_can_rule_a_phrase_out(pattern, closings):
    assert Phrase(pattern).closings == closings
