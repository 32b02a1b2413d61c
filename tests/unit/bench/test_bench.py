import base64
import csv
import json
import re
import sqlite3
import sys
from contextlib import closing

import pytest

from gpurig.bench.cases import Case, CaseResult, Run
from gpurig.bench.compare import comparison
from gpurig.bench.config import QUICK, load_config
from gpurig.findings import BadInput
from tests.support.running import gpurig

WORKLOAD = """\
import os, signal, time
def setup(case):
    return case
def trial(case):
    how = case.options.get("how")
    if how == "fails": raise ValueError("=1+1 <script>alert(1)</script>")
    if how == "memory": raise RuntimeError("CUDA out of memory")
    if how == "killed": os.kill(os.getpid(), signal.SIGKILL)
    if how == "hangs": time.sleep(60)
def details(case):
    return {"saw": "%s %s %r" % (case.device, case.batch_size, case.options)}
def teardown(case):
    print("torn down", file=open("teardowns", "a"))
"""


@pytest.fixture
def config(tmp_path):
    (tmp_path / "mine.py").write_text(WORKLOAD)

    def write(text):
        (tmp_path / "bench.yaml").write_text(text)
        return tmp_path / "bench.yaml"

    return write


@pytest.fixture
def bench(tmp_path):
    def run(*flags, **options):
        target = ["--local", "--python", sys.executable, "--config", "bench.yaml", "--json"]
        return gpurig("bench", *target, *flags, cwd=tmp_path, **options)

    return run


def test_config_is_a_grid(config):
    text = "devices: gpu, CPU\nbatch_sizes: [1, 4]\nnetworks: [vgg11, alexnet]\nrepeats: 5\n"
    text += "workloads:\n- conv\n- cnn\n- name: tvm-cnn\n  batch_sizes: 2\n  repeats: 3\n"
    text += "  devices: cuda:1\n  networks: resnet18\n  passes: [[], [FuseOps, FuseTIR]]\n"
    jobs = load_config(config(text), None)
    assert [job.repeats for job in jobs] == [5] * (4 + 8) + [3] * 2
    assert jobs[-1].case == Case(
        "tvm_cnn", "gpu:1", "resnet18", 2, {"passes": ["FuseOps", "FuseTIR"]}
    )
    assert jobs[-2].case.options == {"passes": []}
    assert {job.case.device for job in load_config(config(text), "cpu")} == {"cpu"}
    assert {job.case.device for job in load_config(QUICK, None)} == {"gpu:0"}


def test_all_errors_come_at_once(config):
    text = "repeat: 5\nbatch_sizes: [0, two]\ndevices: tpu\nworkloads:\n- cnnn\n- absent.py\n"
    text += "- name: conv\n  denormals: true\n- file: bench.py\n"
    config("").with_name("bench.py").write_text("def setup(case): pass")
    with pytest.raises(BadInput) as raised:
        load_config(config(text), None)
    assert [it.line for it in raised.value.findings] == [1, 2, 2, 3, 5, 6, 8, 9]
    message = " ".join(it.problem + it.remedy for it in raised.value.findings)
    for part in ("mean repeats?", "mean cnn?", "mean denormal?", "does not define trial"):
        assert part in message


@pytest.mark.parametrize(
    "text",
    [
        "",
        "workloads: []",
        "- conv",
        "workloads: [{networks: a}]",
        "format: 2\nworkloads: conv",
        "batch_sizes: []\nworkloads: conv",
        f"batch_sizes: {list(range(1, 1002))}\nworkloads: conv",
    ],
)
def test_bad_config(config, text):
    with pytest.raises(BadInput):
        load_config(config(text), None)


@pytest.mark.heavy
def test_failures_are_recorded_and_the_rest_go_on(config, bench, tmp_path):
    config("timeout: 3\nworkloads:\n- file: mine.py\n  how: [fails, memory, killed, hangs, 1.5]")
    ran = bench("--device", "cpu", "--output", "out #1")
    statuses = ["failed", "out-of-memory", "out-of-memory", "failed", "ok"]
    assert (ran.status, [it["status"] for it in ran.json["results"]]) == (1, statuses)
    last = ran.json["results"][-1]
    assert (len(last["samples"]), last["details"]) == (10, {"saw": "cpu 1 {'how': 1.5}"})
    assert (tmp_path / "teardowns").read_text().count("torn down") == 3

    folder = tmp_path / "out #1"
    with closing(sqlite3.connect(folder / "results.sqlite")) as database:
        assert [row[0] for row in database.execute("SELECT status FROM results")] == statuses
    assert json.loads((folder / "results.json").read_text())["results"] == ran.json["results"]
    rows = list(csv.DictReader((folder / "results.csv").read_text().splitlines()))
    assert float(rows[-1]["median"]) == last["median"]
    page = (folder / "report.html").read_text()
    assert ("CPU run" in page, "<script" in page, 'src="data:' in page) == (True, False, True)


def test_gpu_is_never_swapped_for_the_cpu(config, bench, double, tmp_path):
    config("workloads: mine.py")
    ran = bench(env={"LD_LIBRARY_PATH": str(double), "STAND_IN_STATUS": "100"})
    assert (ran.status, ran.errors[0]["code"]) == (1, "no-gpu")
    assert not (tmp_path / "bench-results").exists()


@pytest.mark.heavy
def test_gpu_run_keeps_the_hardware_and_its_figures(config, bench, double):
    config("workloads: mine.py")
    env = {"LD_LIBRARY_PATH": str(double)}
    result = bench(env=env).succeeded().json
    assert result["hardware"]["gpus"][0]["name"] == "Test double"
    assert [it["workload"] for it in result["results"]] == ["probe"] * 26 + ["mine.py"]
    slower = bench("--compare", "bench-results", env=env | {"STAND_IN_US": "75000"})
    assert "FP32 is 50% slower" in slower.errors[0]["problem"]
    assert "has no gpu:3" in bench("--device", "gpu:3", env=env).errors[0]["problem"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--device", "tpu"], "not a device"),
        (["--compare", "absent"], "Cannot use"),
        (["--compare", "mine.py"], "not a database"),
        (["--output", "mine.py/results"], "Cannot write"),
        (["--host", "box"], "one target"),
        (["--device", "cpu"], "cnn needs torch"),
    ],
)
def test_refused_before_anything_runs(config, bench, tmp_path, flags, message):
    config("workloads: [mine.py, cnn]")
    ran = bench(*flags)
    assert (ran.status, message in ran.errors[0]["problem"]) == (2, True)
    assert not (tmp_path / "teardowns").exists()


def run_of(samples, unit="ms", status="ok", workload="conv"):
    return Run(
        "today", "here", None, {}, [CaseResult(Case(workload, "cpu"), status, unit, samples)]
    )


@pytest.mark.parametrize(
    ("old", "new", "codes"),
    [
        (run_of([10, 10, 10]), run_of([10.9, 10.9, 10.9]), []),
        (run_of([10, 10, 10]), run_of([11.5, 11.5, 11.6]), ["slower"]),
        (run_of([8, 10, 12]), run_of([13, 15, 17]), []),
        (run_of([10, 10, 10]), run_of([5, 5, 5]), []),
        (run_of([10, 10, 10], "GB/s"), run_of([5, 5, 5], "GB/s"), ["slower"]),
        (run_of([10, 10, 10]), run_of([], status="out-of-memory"), ["slower"]),
        (run_of([10, 10, 10]), run_of([10, 10, 10], workload="cnn"), ["nothing-compared"]),
    ],
)
def test_slowdown_beyond_the_noise(old, new, codes):
    assert [finding.code for finding in comparison(old, new)] == codes


def test_options_arrive_as_typed(config, bench, tmp_path):
    options = "learningRate: 1E-3\n  shape: [[3, 224]]\n  id: '7'\n  Max-Steps: +2\n  label: 日本"
    config(f"repeats: 3\ndevices: cpu\nworkloads:\n- file: mine.py\n  {options}\n  How: fine")
    typed = {"learningRate": 0.001, "shape": [3, 224], "id": "7", "Max-Steps": 2, "label": "日本"}
    ran = bench().succeeded()
    [result] = ran.json["results"]
    assert result["details"]["saw"] == f"cpu 1 { {**typed, 'How': 'fine'}!r}"
    assert ('label="日本"' in ran.stderr, "Glyph" in ran.stderr) == (True, False)
    [page] = tmp_path.rglob("report.html")
    picture = base64.b64decode(re.findall('base64,([^"]*)', page.read_text())[0]).decode()
    assert re.search("<text[^<]*日本", picture)


def test_files_of_one_name_both_run_and_a_failure_stops_neither(config, bench, tmp_path):
    failing = (
        "import os\ndef setup(c): return c\ndef trial(c): raise OSError(os.fsdecode(b'\\xe9'))"
    )
    (tmp_path / "old").mkdir()
    (tmp_path / "old/mine.py").write_text(failing)
    config("devices: cpu\nworkloads:\n- old/mine.py\n- file: mine.py\n  HOW: [fails, works]")
    results = bench().json["results"]
    assert [(it["workload"], it["status"]) for it in results] == [
        *[("old/mine.py", "failed"), ("mine.py", "failed"), ("mine.py", "ok")]
    ]
    assert (tmp_path / "bench-results/report.html").exists()
