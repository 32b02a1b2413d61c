"""The audit's verdicts, on images made for each case."""

from pathlib import Path

import pytest

from gpurig.audit.reading.paths import read_path
from gpurig.audit.report import audit
from gpurig.audit.subjects import chosen_cards, read_image
from gpurig.findings import BadInput
from gpurig.progress import Progress
from tests.support.gpu_binaries import KERNEL, NO_KERNEL, elf, fatbin, image_of

SITE = "opt/env/lib/python3.10/site-packages"
ANY_CARD = "35 50 60 70 80 90"
CUDART = elf(soname="libcudart.so.10.2")
STUB = elf(soname="libcuda.so.1")
DRIVER = elf(soname="libcuda.so.1", rodata=bytes(400_000))
TORCH = ["37 50 60 70"] * 15 + ["35 50 60 70 75 80"] * 25 + ["70 75"] * 2


def found(*layers, gpu="k80", driver=None, **environment):
    base = {"app/kernels.so": elf(ANY_CARD)}
    findings = audit(image_of(base, *layers, **environment), chosen_cards([gpu]), driver).findings
    return {f"{it.severity} {it.code}": it for it in findings}


def verdict(library, gpu, driver=None):
    done = audit(image_of({"a.so": library}), chosen_cards([gpu]), driver)
    [row] = done.verdicts.values()
    assert (row[gpu] == "cannot-run") == any(it.severity == "error" for it in done.findings)
    return row[gpu]


@pytest.mark.parametrize(
    ("fatbins", "gpu", "driver", "expected"),
    [
        (["35"], "k80", None, "native"),
        (["37"], "k40", None, "cannot-run"),
        (["70"], "t4", None, "native"),
        (["75"], "a100", None, "cannot-run"),
        (["p70"], "a100", "450", "jit"),
        (["p80@7.8"], "h100", "520", "jit"),
        (["p70@7.8"], "a100", "470.256.02", "cannot-run"),
        (["p35@7.8"], "k80", None, "cannot-run"),
        (["p75@8.6"], "t4", "565", "jit"),
        (["p75@9.5"], "t4", "610", "cannot-run"),
        (["90a p90a@8.0"], "h100", None, "native"),
        (["90a p90a@8.0"], "b200", None, "cannot-run"),
        (["100a"], "b300", None, "cannot-run"),
        (["100f"], "b300", None, "native"),
        (["p100f@8.8"], "b300", None, "jit"),
        (["p100f@8.8"], "rtx5090", None, "cannot-run"),
        (TORCH, "k80", None, "native"),
        (TORCH, "t4", None, "native"),
        (TORCH, "k40", None, "cannot-run"),
        (TORCH, "a100", None, "cannot-run"),
        (["37 50 60 70", "35 50 60 70 80 p80"], "a100", None, "cannot-run"),
        (["37 50 60 70", "35 50 60 70 80"], "k40", None, "cannot-run"),
        (["37 p37", "35 80"], "a100", None, "jit"),
        (["37 70", "80 90"], "k80", None, "native"),
        (["37 70"] * 3 + ["70 80 90"] * 2, "k80", None, "native"),
        (["37"] + ["70"] * 9, "k80", None, "cannot-run"),
        (["70", fatbin("30", NO_KERNEL), fatbin("30", NO_KERNEL)], "v100", None, "native"),
    ],
)
def test_verdict(fatbins, gpu, driver, expected):
    assert verdict(elf(*fatbins), gpu, driver) == expected


def test_nvidias_libraries_choose_their_own_kernels():
    library = elf("75 80 90", *["90a"] * 20, soname="libcublasLt.so.13")
    assert [verdict(library, gpu) for gpu in ("t4", "v100")] == ["native", "cannot-run"]


def test_a_packages_extras_do_not_condemn_it():
    package = {f"{SITE}/a/_C.so": elf(*[ANY_CARD] * 9), f"{SITE}/a/hopper.so": elf("90a")}
    package[f"{SITE}/nvidia/libcusparseLt.so.0"] = elf("80")
    assert set(found(package)) == {"warning gpu-too-old", "note gpu-too-old"}


def needing(name="libcudart.so.10.2", **options):
    return {"app/kernels.so": elf(ANY_CARD, needs=[name], **options)}


THERE = {"x/lib/libcudart.so.10.2.89": CUDART, "x/lib/libcudart.so.10.2": "-> libcudart.so.10.2.89"}
CONFIGURED = {"etc/ld.so.conf": "include ld.so.conf.d/*.conf\ninclude /etc/ld.so.conf"}


@pytest.mark.parametrize(
    ("layer", "environment", "is_found"),
    [
        (needing(), {}, False),
        (needing(), {"LD_LIBRARY_PATH": "/none::/x/lib"}, True),
        (needing(rpath="$ORIGIN/../x/lib"), {}, True),
        (needing(runpath="/none:${ORIGIN}/../x/lib"), {}, True),
        (needing(rpath="/x/lib", runpath="/none"), {}, False),
        (needing() | {"usr/lib": "-> ../x/lib"}, {}, True),
        (
            needing() | CONFIGURED | {"etc/ld.so.conf.d/a.conf": "# CUDA\r\n/x/lib # 10\r\n"},
            {},
            True,
        ),
        (needing() | CONFIGURED | {"etc/ld.so.conf.d/a.off": "/x/lib"}, {}, False),
        (needing(rpath="/x/lib") | {"x/lib/.wh.libcudart.so.10.2.89": ""}, {}, False),
        (needing() | {"app/main": elf(needs=["kernels.so"], rpath="/app:/x/lib")}, {}, True),
        (needing() | {"app/main": elf(needs=["kernels.so"], runpath="/app:/x/lib")}, {}, False),
    ],
)
def test_loader(layer, environment, is_found):
    findings = found(THERE, layer, **environment)
    assert list(findings) == ([] if is_found else ["error cuda-library-missing"])


def test_remedy_says_where_a_missing_library_lies():
    assert "/x/lib/libcudart" in found(THERE, needing())["error cuda-library-missing"].remedy


def test_only_what_gpu_work_needs_is_an_error():
    assert list(found(needing("libgomp.so.1"))) == ["error library-missing"]
    assert list(found(needing("libcuda.so.1"))) == []
    assert list(found({"usr/lib/plugin.so": elf(needs=["libtbb.so"])})) == [
        "warning library-missing"
    ]
    assert list(found({"gcc/sysroot/lib64/libcrypt.so": elf(needs=["libfreebl3.so"])})) == []
    python = {"usr/bin/python3": elf(needs=["libz.so.1"], program=True)}
    assert list(found(python)) == ["error library-missing"]
    tvm = {f"{SITE}/tvm/libtvm_runtime_cuda.so": elf(needs=["libcudart.so.13"])}
    assert "needs CUDA 13:" in found(tvm)["warning tvm-cuda-runtime"].problem


def test_only_a_packages_main_module_must_load():
    package = {f"{SITE}/torch/libcuda_code.so": elf(ANY_CARD)}
    module = elf(needs=["libcuda_code.so", "libabsent.so"])
    for name, severity in (("_C", "error"), ("_extra", "warning")):
        findings = found(package, {f"{SITE}/torch/{name}.cpython-310.so": module})
        assert list(findings) == [f"{severity} library-missing"]


def test_python_packages_load_each_others_libraries():
    vision = {f"{SITE}/vision/_C.so": elf(ANY_CARD, needs=["libtorch.so"])}
    assert list(found(vision, {f"{SITE}/torch/lib/libtorch.so": elf()})) == []
    assert list(found(vision, {"other/site-packages/torch/libtorch.so": elf()})) == [
        "error library-missing"
    ]


@pytest.mark.parametrize(
    ("runtime", "gpu", "driver", "fits"),
    [
        ("10.2", "k80", "418.87", False),
        ("10.2", "k80", "440", True),
        ("11.0", "k80", "470.256.02", True),
        ("12", "t4", "470.256.02", False),
        ("12", "k80", None, False),
        ("13", "t4", "580.65.06", True),
    ],
)
def test_runtime_against_driver(runtime, gpu, driver, fits):
    name = f"libcudart.so.{runtime}"
    findings = found(needing(name), {f"lib/{name}": elf(soname=name)}, gpu=gpu, driver=driver)
    assert list(findings) == ([] if fits else ["error driver-too-old"])


def test_runtime_that_is_linked_in():
    library = elf(fatbin("75", KERNEL + b"Cuda compilation tools, release 12.4"))
    assert list(found({"a.so": library}, gpu="t4", driver="470")) == ["error driver-too-old"]
    assert list(found({"a.so": library}, gpu="t4", driver="525")) == []


def test_driver_that_dropped_the_card():
    assert list(found(driver="535")) == ["error driver-too-new"]


@pytest.mark.parametrize(
    ("layer", "path", "expected"),
    [
        ({"cuda/stubs/libcuda.so": STUB}, "", []),
        ({"cuda/stubs/libcuda.so": STUB}, "/cuda/stubs", ["error stub-library-loaded"]),
        (
            {"cuda/stubs/libcuda.so": STUB, "etc/ld.so.conf": "/cuda/stubs"},
            "",
            ["error stub-library-loaded"],
        ),
        ({"usr/lib/libcuda.so.1": STUB}, "", ["error stub-library-loaded"]),
        (
            needing("libcuda.so.1", rpath="/s") | {"s/libcuda.so.1": STUB},
            "",
            ["error stub-library-loaded"],
        ),
        ({"usr/lib/libcuda.so.440.33": DRIVER}, "", ["error driver-library-mismatch"]),
        ({"usr/lib/libcuda.so.470.82": DRIVER}, "", ["warning driver-library-mismatch"]),
        ({"cuda/compat/libcuda.so.1": DRIVER}, "", []),
        ({"usr/lib/libcuda.so.440.33": ""}, "", []),
    ],
)
def test_stubs_and_drivers(layer, path, expected):
    assert list(found(layer, driver="470.82", LD_LIBRARY_PATH=path)) == expected


@pytest.mark.parametrize(("glibc", "expected"), [("2.36", []), ("2.41", ["error exec-stack"])])
def test_executable_stack(glibc, expected):
    libc = elf(soname="libc.so.6", rodata=f"stable release version {glibc}.".encode())
    assert list(found({"lib/libc.so.6": libc, f"{SITE}/a/libcpu.so": elf(stack=7)})) == expected


TESLA_ONLY = "cuda>=11.8 brand=tesla,driver>=470,driver<471"


@pytest.mark.parametrize(
    ("environment", "gpu", "driver", "code"),
    [
        ({"NVIDIA_REQUIRE_CUDA": "cuda>=11.4"}, "k80", "470.57.02", None),
        ({"NVIDIA_REQUIRE_CUDA": "cuda>=11.5"}, "k80", None, "driver-too-old"),
        ({"NVIDIA_REQUIRE_CUDA": TESLA_ONLY}, "t4", "470", None),
        ({"NVIDIA_REQUIRE_CUDA": TESLA_ONLY}, "t4", "510", "driver-too-old"),
        ({"NVIDIA_REQUIRE_CUDA": TESLA_ONLY}, "rtx3090", "470", "driver-too-old"),
        ({"NVIDIA_REQUIRE_CUDA": "cuda>=12", "NVIDIA_DISABLE_REQUIRE": "true"}, "k80", "470", None),
        ({"CUDA_VERSION": "12.1.0"}, "t4", "525", "driver-too-old"),
        ({"NVIDIA_REQUIRE_ARCH": "arch>=7.0"}, "k80", "470", "unmet-requirement"),
        ({"NVIDIA_REQUIRE_ARCH": "arch>=8.0"}, "t4", None, "unmet-requirement"),
        ({"NVIDIA_REQUIRE_CUDA": "cuda >= 10"}, "k80", "470", "bad-requirement"),
    ],
)
def test_requirements(environment, gpu, driver, code):
    assert list(found(gpu=gpu, driver=driver, **environment)) == [f"error {code}"] * bool(code)


@pytest.mark.parametrize(("fatbins", "expected"), [(1, "native"), (20, "jit")])
def test_a_package_needs_jit_only_for_many_of_its_kernels(fatbins, expected):
    files = {
        f"{SITE}/a/main.so": elf(*["70 86"] * 20),
        f"{SITE}/a/side.so": elf(*["p70"] * fatbins),
    }
    assert audit(image_of(files), chosen_cards(["rtx3090"]), None).verdicts == {
        "a": {"rtx3090": expected}
    }


def test_duplicates_count_copies_but_not_links():
    bundled = elf(soname="libcudart-80664282.so.10.2")
    layer = THERE | {
        "y/libcudart-80664282.so.10.2": bundled,
        "z/a": "=> x/lib/libcudart.so.10.2.89",
    }
    problem = found(layer)["note duplicate-library"].problem
    assert f"2 copies of libcudart.so.10.2 waste {len(CUDART)} bytes" in problem


def test_with_no_card_it_lists_cards_and_drivers():
    done = audit(image_of({"a.so": elf("37 70 p80@8.2"), "lib/libcudart.so.10.2": CUDART}))
    listed = {it.card.capability: (it.needs_jit, it.lowest_driver) for it in done.supported}
    assert [listed[sm] for sm in (37, 75, 86, 120)] == [
        (False, "440.33"),
        (False, "440.33"),
        (True, "535.54.03"),
        (True, "570"),
    ]
    assert (listed.keys() & {35, 50, 61}, done.lowest_driver, done.findings) == (
        set(),
        "440.33",
        [],
    )


def test_bad_input(tmp_path):
    refusals = {
        "There is no file or folder": lambda: read_path(tmp_path / "absent"),
        "is not a folder, a wheel or an ELF file": lambda: read_path(Path(__file__)),
        "cannot be read as an archive": lambda: read_image(__file__, Progress()),
        "There is no archive": lambda: read_image("absent.tar.gz", Progress()),
        "do not know the card 'k81'": lambda: chosen_cards(["k81"]),
    }
    for message, attempt in refusals.items():
        with pytest.raises(BadInput, match=message):
            attempt()
