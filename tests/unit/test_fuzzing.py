"""Every parser of ours gives a result or a finding for any input, within time and memory.

An input is a sound sample with a few edits, since pure noise never gets past the first check.
"""

import resource
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from gpurig.audit.reading.paths import read_path
from gpurig.bench.config import load_config
from gpurig.doctor.logs.diagnose import diagnose_file
from gpurig.findings import GpurigError
from gpurig.layers.plan import plan_layers
from gpurig.lock.consistency import contradiction
from gpurig.lock.file import lock_bytes, parse_lock
from gpurig.revive.draft import draft_from
from gpurig.revive.readers import gather_evidence
from gpurig.spec.project import open_project
from tests.support.gpu_binaries import elf, fatbin
from tests.support.projects import write_files
from tests.support.running import default_lock
from tests.support.sample_logs import SAMPLES

MOST_SECONDS, MOST_GROWTH_KB = 5, 300_000
TOKENS = [
    *(it.encode() for it in "\0\n\r\t !\"#$%&'()*,-./0:;<=>?@[\\]^_`{|}~é\u2019\u3000\u0663\u00b2"),
    *(b"\xff", b"\xed\xa0\x80", b"\xef\xbb\xbf", b"\\ud800", b"\xff\xff\xff\x7f", b"\0" * 8),
    *(b"~nobody-at-all/", b"../", b"://", b"[::", b"git+", b"file:", b"-e ", b"-r ", b"- ", b": "),
    *(b"null", b"none", b"{}", b"[]", b"9" * 5000, b"a" * 300, b"[" * 300, b"&a ", b"*a", b"!!"),
]
TEXTS = {
    "gpurig.yaml": "gpus: [k80, 'RTX 3090']\ncuda: 10.2\npython: 3.8\ntorch: 1.7.0+cu102\n"
    "as_of: 2020-12-01\napt: git vim=2:9\npip:\n  - scipy[a]>=1,<2; os_name == 'posix'\n"
    "conda: [ffmpeg=4.3]\nrequirements: requirements.txt\nwithout: [a]\nenv: {A: $PROJECT}\n"
    "files: [.]\nuser: dev\nprefix: ~/env\nextensions: [.]\nimports: a.b\ntests:\n  - |\n    true\n"
    "steps:\n  - {name: s, git: 'https://h/a.git', ref: v1, apt: make, run: [make]}\n",
    "requirements.txt": "-f https://h/a\n-c requirements.txt\ntree==1.0 \\\n"
    f" --hash=sha256:{'a' * 64}\n-e .[x]\na @ https://h/a-1-py3-none-any.whl#sha256=00\n"
    "git+https://h/b.git@v1#egg=b&subdirectory=c\nleaf>=1; python_version < '3.9' # note\n",
    "environment.yml": "name: a\nchannels: [b]\ndependencies:\n  - python=3.8.5=h_1\n"
    "  - b::numpy>=1.19,<2\n  - pip:\n    - tree==1.0\nvariables:\n  A: b\n",
    "setup.py": "from setuptools import setup\nA = ['tree>=1'] + ['leaf']\n"
    "setup(install_requires=A, python_requires='>=3.6', ext_modules=[CUDAExtension('a.b', [])])\n",
    "setup.cfg": "[options]\ninstall_requires =\n  tree>=1\npython_requires = >=3.6\n",
    "pyproject.toml": '[tool.poetry.dependencies]\npython = "^3.7"\ntree = {version = "~1.0"}\n',
    "Pipfile": '[packages]\ntree = {version = "==1.0", extras = ["a"]}\nb = {git = "https://h/b"}\n'
    '[requires]\npython_version = "3.7"\n',
    "Pipfile.lock": '{"_meta": {"requires": {"python_version": "3.7"}}, '
    '"default": {"tree": {"version": "==1.0", "markers": "os_name == \'posix\'"}}}',
    "Dockerfile": "ARG V=1.7.0\nFROM pytorch/pytorch:${V}-cuda10.1-cudnn7-devel AS a\n"
    'ENV CUDA_VERSION=10.1 B="c d"\nRUN pip install tree==1.0 \\\n && conda install -y python=3.7\n'
    'RUN ["apt-get", "install", "ffmpeg"]\n',
    "README.md": "Python 3.6 or 3.7, CUDA 10.1, PyTorch >= 1.3.1\n\n`pip install 'tree<2'`\n",
    "install.sh": "sudo apt install -y ffmpeg; python3 -m pip install -U tree==1.0\n",
    ".python-version": "3.7.9\n",
    "a.py": "import torch, numpy as np\nfrom . import b\ntry:\n  from c.d import (e, f as g)\n"
    "except: pass\nnp.float\nload(name='a', sources=['a.cu'])\n",
    "a.ipynb": '{"cells": [{"cell_type": "code", "source": ["!pip install a\\n", "import b"]}]}',
    "a.cu": "#include <THC/THC.h>\n__global__ void a() {}\n",
}
BENCH = "repeats: 3\ndevices: cpu, gpu:1\nworkloads:\n- conv\n- name: cnn\n  size: [32, 64]\n"
BENCH += "- file: w.py\n  a: [1E-3, [1, {b: c}], 'x']\n"
LIBRARY = elf("37 p70", fatbin("86", packing="lz4"), needs=["libb.so"], soname="liba.so")
relaxed = settings(suppress_health_check=list(HealthCheck))


@st.composite
def edited(draw, sample):
    raw = sample.encode() if isinstance(sample, str) else sample
    for _ in range(draw(st.integers(1, 4))):
        at = draw(st.integers(0, 1 << 30)) % (len(raw) + 1)
        new = draw(st.sampled_from(TOKENS) | st.binary(max_size=2))
        cut = draw(st.sampled_from([0, 0, 1, len(new), 3, 12]))
        raw = raw[:at] + new + raw[at + cut :]
    return raw


def one_edited(*names):
    return st.sampled_from(names).flatmap(lambda it: st.tuples(st.just(it), edited(TEXTS[it])))


@contextmanager
def answered(files):
    """Yield a folder with these files, in which the block must succeed or give findings."""
    started, held = time.process_time(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    with tempfile.TemporaryDirectory() as folder:
        try:
            yield write_files(Path(folder), files)
        except GpurigError as error:
            assert all(it.code and it.problem for it in error.findings)  # noqa: PT017
    assert time.process_time() - started < MOST_SECONDS
    assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - held < MOST_GROWTH_KB


@given(edited(TEXTS["gpurig.yaml"]))
@example(b"cuda: 10.2\npython: 3.8\npip:\n- scipy; os_name == '\\ud800'\n")
@example(b"cuda: 10.2\npython: 3.8\npip: [scipy_]\n")
@example(b"cuda: 10.2\npython: 3.8\npip:\n- scipy; os_name === 'posix'\n")
def test_spec(raw):
    with answered({"gpurig.yaml": raw, "requirements.txt": "", "setup.py": ""}) as folder:
        open_project(str(folder))


@given(one_edited("requirements.txt", "environment.yml"))
@example(("requirements.txt", b"a @" + b"a" * 300))
@example(("requirements.txt", b"a @ https://h/a.zip ; 'a' == 'b'\nb; os_name ~= 'posix'"))
def test_requirements(file):
    spec = f"cuda: 10.2\npython: 3.8\nrequirements: {file[0]}"
    with answered(dict([file]) | {"gpurig.yaml": spec, "setup.py": ""}) as folder:
        open_project(str(folder))


@given(edited(lock_bytes(default_lock()).replace(b" ", b"")))
def test_lock(raw):
    with answered({}):
        if not contradiction(lock := parse_lock(raw, "a.lock")):
            plan_layers(lock)


@given(edited(BENCH))
def test_bench_config(raw):
    with answered({"b.yaml": raw, "w.py": "def setup(c): 0\ndef trial(c): 0"}) as folder:
        assert all(job.case.label.encode() for job in load_config(folder / "b.yaml", None))


@given(edited("def setup(case):\n    return [case['size']]\ndef trial(state): pass\n"))
@example(b"-" * 10_000 + b"1")
def test_workload(raw):
    with answered({"b.yaml": "workloads: [{file: w.py}]", "w.py": raw}) as folder:
        load_config(folder / "b.yaml", None)


@given(st.sampled_from([it for logs in SAMPLES.values() for it in logs]).flatmap(edited))
def test_log(raw):
    with answered({"log": raw}) as folder:
        diagnose_file(str(folder / "log"))


@given(one_edited(*list(TEXTS)[1:]))
@example(("setup.py", b"-" * 10_000 + b"1"))
@example(("a.ipynb", b"[" * 5000))
def test_readers_of_a_project(file):
    with answered({"b.py": "", "setup.py": ""} | dict([file])) as folder:
        gather_evidence(folder)


@given(edited(LIBRARY))
def test_elf_and_fatbin(raw):
    with answered({"liba.so": raw}) as folder:
        read_path(folder / "liba.so")


LINES = [
    "_libgcc_mutex=0.1=main",
    "python=3.8.5=h_1",
    "tree==1.0",
    "leaf",
    "gone==1",
    "é==1",
    "-e .",
]
LINES += [
    "torch==1.7.0+cpu",
    "numpy=1.19.2=py37_0",
    "a @ file:///tmp/build/a",
    "tree[x]>=1;os_name=='a'",
]


@pytest.mark.heavy
@given(st.lists(st.sampled_from(LINES), max_size=5).map("\n".join).flatmap(edited), st.booleans())
@example(b"numpy=1\x7f.19.2=py37_0", False)
@example("\u00b9numpy=1.19.2=py37_0".encode(), False)
@example(b"numpy_=1.19.2=py37_0", True)
@example(b"torch=" + b"9" * 5000, False)
@example(b"9" * 5000 + b"=1=py", True)
@settings(relaxed, max_examples=max(settings().max_examples // 20, 25))
def test_what_init_writes_is_a_sound_spec(index, raw, as_environment):
    environment = b"variables: {A: '!b #'}\ndependencies:\n- " + raw.replace(b"\n", b"\n- ")
    files = {"environment.yml": environment} if as_environment else {"requirements.txt": raw}
    with tempfile.TemporaryDirectory() as name:
        folder, draft = write_files(Path(name), files | {"a.py": ""}), None
        with suppress(GpurigError):
            draft = draft_from(folder, ["k80"], None, None, folder)
        if draft:
            assert open_project(str(write_files(folder, {"gpurig.yaml": draft.text}))).spec.cuda
