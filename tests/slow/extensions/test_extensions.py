"""Real CUDA extensions of each kind, compiled by a borrowed nvcc. No kernel runs on a card."""

import ctypes
import re
import struct
from pathlib import Path

import pytest

from gpurig.layers.environment import site_packages
from gpurig.layers.plan import plan_layers
from gpurig.lock.file import read_lock
from gpurig.store.cache import cache_folder
from gpurig.target.container import container_target
from tests.support import simt
from tests.support.damage import CUDA, Damage, assert_checks_fail
from tests.support.extension_projects import BOXES, COMPILES_ON_IMPORT, quick_extension, under
from tests.support.projects import write_files
from tests.support.running import gpurig

K80 = "gpus: k80\ncuda: 10.2\npython: 3.8\ntorch: 1.6\ntorchvision: none\n"
RTX_3090 = "gpus: rtx3090\ncuda: 11.2\npython: 3.8\ntorch: 1.9.1+conda\ntorchvision: none\n"
NMS = under("detector/nms", quick_extension("nms") | {"__init__.py": "from . import nms\n"})
SITE = site_packages("3.8")
IN_TREE = "python train.py && python -c 'import torch, detector.nms'"
ON_IMPORT = "import op, torch; print(op.areas(torch.tensor([[0.0, 0, 2, 2]])).item())"
k80, ampere = pytest.mark.xdist_group("k80"), pytest.mark.xdist_group("ampere")


def in_shell(tag, folder, command):
    command = f"export PYTHONDONTWRITEBYTECODE=1; {command}"
    return gpurig("shell", "--image", tag, "--command", command, cwd=folder).succeeded().stdout


def listing(folder):
    return sorted(it for it in folder.rglob("*") if it.name != "gpurig.lock")


def targets(tag, card):
    """The machine code and the PTX in each compiled module, by the module's name."""
    audit = gpurig("audit", "--image", tag, "--gpu", card, "--json").succeeded().json
    found = {Path(it["path"]).name.partition(".")[0]: it for it in audit["files"]}
    return {name: (it["sass"], it["ptx"]) for name, it in found.items()}, audit["lowest_driver"]


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    files = BOXES | NMS | {"gpurig.yaml": K80 + "extensions: [., detector/nms]\n"}
    return write_files(tmp_path_factory.mktemp("project"), files)


@pytest.fixture(scope="module")
def built(building, project):
    with building(project) as image:
        image.ran.succeeded()
        yield image


@k80
def test_mounted_tree_imports_its_extensions(built, project):
    stale = project / "boxes/_C.cpython-38-x86_64-linux-gnu.so"
    stale.write_text("from another machine")
    before = listing(project)
    assert in_shell(built.tag, project, IN_TREE).split() == ["6.0", "pixels"]
    assert listing(project) == before
    stale.unlink()


@k80
def test_code_is_for_the_card_and_the_driver_is_raised(built, project):
    found, driver = targets(built.tag, "k80")
    assert found["_C"] == found["nms"] == (["sm_37"], ["sm_37"])
    assert driver == gpurig("check", "--json", cwd=project).json["drivers"][0] == "450.80.02"
    assert "nvcc-borrowed" in [it["code"] for it in built.ran.json["findings"]]


@k80
def test_compiler_stays_out_and_torchs_properties_are_not_read(built, engine):
    with container_target(engine, built.tag) as target:
        assert not target.run(["sh", "-c", "command -v nvcc gcc ninja"]).stdout
        asked = target.run(["python", "-c", "import boxes; boxes._C.threads()"])
    # torch's own function would complain of the driver in other words.
    assert "RuntimeError: CUDA driver version is insufficient" in asked.stderr
    sizes = {it["name"]: it["size"] for it in built.ran.json["layers"]}
    assert sizes["extensions"] < 10_000_000


@k80
def test_checks_fail_on_a_broken_extension(built, engine):
    module = f"{SITE[1:]}/nms.cpython-38-x86_64-linux-gnu.so"
    without_kernels = {
        module: f"{SITE}/numpy/fft/_pocketfft_internal.cpython-38-x86_64-linux-gnu.so"
    }
    assert_checks_fail(
        engine,
        built,
        {"extensions_load": Damage("nms.cpython", write={module: "damaged"})},
        {"extensions_have_code_for_the_gpus": Damage("no GPU code", links=without_kernels)},
    )


@k80
def test_python_edit_compiles_nothing(built, building, project, engine):
    (project / "boxes/units.py").write_text("UNIT = 'metres'\n")
    with building(project, "--no-verify") as edited, container_target(engine, edited.tag) as target:
        assert not re.search("from source|for metadata", edited.ran.succeeded().stderr)
        said = target.run(["python", "-c", "import boxes; print(boxes.UNIT)"])
    assert said.stdout == "metres\n"


@k80
def test_second_compile_gives_the_same_bytes(built, building, tmp_path):
    unused = {"detector/nms/unused.cu": BOXES["csrc/unused.cu"]}
    files = under("detector/nms", quick_extension("nms", setup="sources.append('unused.cu')"))
    write_files(tmp_path, files | unused | {"gpurig.yaml": K80 + "extensions: detector/nms\n"})
    with building(tmp_path, "--no-verify") as first:
        [plan] = (it for it in plan_layers(read_lock(tmp_path / "gpurig.lock")) if "ext" in it.name)
        for stale in (plan, plan.needs[1]):
            (cache_folder("layers") / f"{stale.key}.json").unlink()
        # With --sandbox, a build does not merely tag the image of an identical one.
        with building(tmp_path, "--no-verify", "--locked", "--sandbox", "docker") as second:
            assert "from source" in second.ran.stderr
            assert second.ran.json["id"] == first.ran.json["id"]


@k80
def test_each_refusal_names_its_cause(built, tmp_path):
    noisy = "\n".join(f"__global__ void k{n}() {{ int unused; }}" for n in range(300))
    gemm = (
        'extern "C" int cublasGemmEx();\n__global__ void k() {}\nint f() { return cublasGemmEx(); }'
    )
    files = under("old", quick_extension("old", f"{noisy}\nvoid f() {{ AT_CHECK(true); }}"))
    files |= under("quiet", quick_extension("quiet", setup="sources = sources[:1]"))
    files |= under("gemm", quick_extension("gemm", gemm))
    write_files(tmp_path, files | {"gpurig.yaml": K80 + "extensions: [old, quiet, gemm]\n"})
    errors = {it["code"]: it for it in gpurig("build-image", "--json", cwd=tmp_path).errors}
    assert errors.keys() == {"build-failed", "extension-cpu-only", "extension-needs-own-nvcc"}
    problem = errors["build-failed"]["problem"].splitlines()
    assert len(problem) < 8
    assert "AT_CHECK" in problem[1]
    assert errors["build-failed"]["fix"] == {"torch": "1.4.0"}
    assert Path(problem[-1].split()[-1]).read_text().count("never referenced") == 300


@pytest.mark.parametrize(
    ("spec", "card", "sm"),
    [pytest.param(K80, "k80", 37, marks=k80), pytest.param(RTX_3090, "rtx3090", 86, marks=ampere)],
    ids=["k80", "rtx3090"],
)
def test_code_that_compiles_as_it_runs(building, engine, tmp_path, spec, card, sm):
    files = COMPILES_ON_IMPORT | {"gpurig.yaml": spec + "runtime_compiler: true\nfiles: op\n"}
    with building(write_files(tmp_path, files)) as built:
        built.ran.succeeded()
        script = f"python -c '{ON_IMPORT}' && cuobjdump -ptx $(find /tmp -name areas.so)"
        with container_target(engine, built.tag) as target:
            done = target.run(["sh", "-c", f"cd /opt/gpurig/project && {script}"], 1234, 600)
        lacking = Damage("nvcc", delete=(f"{CUDA}/bin/nvcc",))
        assert_checks_fail(engine, built, {"torch_compiles_a_kernel_as_it_runs": lacking})
    # Without a card, torch first prints that it found no CUDA runtime.
    assert "4.0" in done.stdout.splitlines()[:2], done.stderr
    assert f".target sm_{sm}" in done.stdout
    assert areas_by_ptx(done.stdout, [(1, 1, 3, 4), (0, 0, 5, 0.5), (2, 2, 2, 9)]) == (6, 2.5, 0)


def areas_by_ptx(ptx, boxes):
    given = ctypes.create_string_buffer(b"".join(struct.pack("4f", *it) for it in boxes))
    areas = (ctypes.c_float * len(boxes))()
    values = [*map(ctypes.c_uint64, (ctypes.addressof(given), ctypes.addressof(areas), len(boxes)))]
    name = re.search(r"\.entry (\w+)", ptx)[1]
    simt.Grid(ptx, name, (2, 1, 1, 2, 1, 1), [ctypes.addressof(it) for it in values]).run()
    return tuple(areas)


@ampere
def test_editable_project_and_a_published_sdist_for_an_rtx_3090(building, tmp_path):
    spec = RTX_3090 + "requirements: requirements.txt\nimports: spatial_correlation_sampler\n"
    lines = "-e .\nspatial-correlation-sampler==0.3.0\n"
    write_files(tmp_path, BOXES | {"gpurig.yaml": spec, "requirements.txt": lines})
    with building(tmp_path) as built:
        built.ran.succeeded()
        found, _ = targets(built.tag, "rtx3090")
        assert found["_C"] == found["spatial_correlation_sampler_backend"] == (["sm_86"], ["sm_86"])
        in_the_image = "cd / && python /opt/gpurig/project/train.py"
        assert in_shell(built.tag, tmp_path, f"python train.py; {in_the_image}").count("6.0") == 2
        (tmp_path / "boxes/new.py").write_text("")
        with building(tmp_path, "--no-verify") as edited:
            assert not re.search("from source|for metadata", edited.ran.succeeded().stderr)
