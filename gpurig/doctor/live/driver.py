"""Finds why a machine's driver offers no GPU, checking each step from the PCI bus to cuInit.

It judges facts that have been collected already, and does no I/O.
"""

import re
from collections.abc import Iterator
from dataclasses import replace

from gpurig.compat.parsing import read_version
from gpurig.compat.stack import Stack
from gpurig.doctor.causes import cause_finding
from gpurig.doctor.commands import driver_command, misfits
from gpurig.doctor.live.survey import Loaded, Machine
from gpurig.doctor.logs.diagnose import explained
from gpurig.findings import Finding
from gpurig.findings.messages import listed

_STUB_STATUS = 34
_NEARLY_FULL = 0.95


def driver_findings(machine: Machine, cuda: Loaded, why_no_gpu: str | None) -> list[Finding]:
    """Returns the first fault that stops the driver from working, and any lesser warnings.

    `why_no_gpu` is Docker's reason, if the target is a container that was refused a GPU.
    """
    library = cuda.facts.get("libcuda") or machine.get("libcuda") or ""
    findings = []
    if "/stubs/" in library or cuda.facts.get("cu_init") == _STUB_STATUS:
        findings.append(
            cause_finding("stub-library-loaded", f"libcuda.so.1 loads the stub {library}.")
        )
    if not driver_works(machine, cuda):
        findings += _hardware(machine) or _module(machine) or _access(machine, library, why_no_gpu)
        findings = findings or _unexplained(machine, cuda)
    return [*findings, *_warnings(machine)]


def driver_works(machine: Machine, cuda: Loaded) -> bool:
    """Returns whether CUDA saw a GPU or, if no Python could ask CUDA, whether nvidia-smi did."""
    if cuda.facts:
        return bool(cuda.facts.get("capabilities"))
    return bool(machine.smi_rows) and not _hidden(machine)


def _hardware(machine: Machine) -> list[Finding]:
    """Finds a missing card, or one that another kernel module has taken."""
    if not machine.gpus and not machine.get("wsl"):
        return [cause_finding("no-gpu", "The PCI bus has no NVIDIA GPU.")]
    if "nouveau" in machine.holders and "nvidia" not in machine.holders:
        return [
            cause_finding("nouveau-loaded", f"The nouveau module holds {listed(machine.gpus)}.")
        ]
    if machine.holders == {"vfio-pci"}:
        remedy = "Use it inside that virtual machine, or take its id out of vfio-pci's options."
        return [
            cause_finding(
                "gpu-passed-through", "The GPU is reserved for a virtual machine.", remedy
            )
        ]
    return []


def _module(machine: Machine) -> list[Finding]:
    """Finds a kernel module that is of the wrong branch or kind, or is not loaded."""
    installed = machine.driver or _library_version(machine.get("libcuda") or "")
    stack = Stack(gpus=machine.gpus, driver=installed)
    if wrong_branch := misfits(stack, machine.distribution):
        return wrong_branch
    if machine.driver or machine.get("wsl"):
        return _wrong_kind(machine, stack)
    if machine.get("container"):
        remedy = "Run `gpurig doctor` on the host."
        return [
            cause_finding("driver-not-loaded", "The host has not loaded NVIDIA's module.", remedy)
        ]
    return explained("dmesg", "\n".join(machine.all("kernel_log"))) or _not_loaded(machine, stack)


def _wrong_kind(machine: Machine, stack: Stack) -> list[Finding]:
    kind = "open" if machine.get("open_module") else "proprietary"
    refused = [card.name for card in stack.cards if card.kernel_module not in (None, kind)]
    if not refused or machine.get("wsl"):
        return []
    command = driver_command(stack, machine.distribution)
    problem = f"The {kind} kernel module is loaded, and cannot drive {listed(refused)}."
    return [cause_finding("wrong-kernel-module", problem, f"Install {command}, and reboot.")]


def _not_loaded(machine: Machine, stack: Stack) -> list[Finding]:
    kernel, files = machine.get("kernel"), machine.all("module_file")
    if any(f"/{kernel}/" in file for file in files):
        problem = "NVIDIA's module is installed, but not loaded."
        not_loaded = cause_finding(
            "driver-not-loaded", problem, "Run `sudo nvidia-modprobe -u -c 0`, or reboot."
        )
        if machine.get("secure_boot"):
            problem = "Secure Boot is on, and refuses a module that no trusted key has signed."
            return [cause_finding("secure-boot", problem), not_loaded]
        return [not_loaded]
    if not files and not machine.get("dkms_source"):
        command = driver_command(stack, machine.distribution)
        problem = f"No NVIDIA driver is installed for {listed(machine.gpus)}."
        return [cause_finding("driver-not-loaded", problem, f"Install {command}, and reboot.")]
    rebuild = "`sudo dkms autoinstall`" if machine.get("dkms_source") else "the installer again"
    problem = f"NVIDIA's module has not been built for the running kernel, {kernel}."
    not_built = cause_finding("driver-not-loaded", problem, f"Run {rebuild}, and reboot.")
    if machine.get("headers"):
        return [not_built]
    return [cause_finding("kernel-headers-missing", f"Kernel {kernel} has no headers."), not_built]


def _access(machine: Machine, library: str, why_no_gpu: str | None) -> list[Finding]:
    """Finds what keeps this process from a loaded driver: its library, devices or variables."""
    if why_no_gpu:
        return explained("Docker", why_no_gpu) or [
            cause_finding("container-without-gpu", f"{why_no_gpu}.")
        ]
    has_device = machine.all("node") or machine.get("wsl")
    if machine.get("container") and not (has_device and library):
        lacking = "the driver's libraries" if has_device else "a GPU device"
        return [cause_finding("container-without-gpu", f"This container was not given {lacking}.")]
    version = _library_version(library)
    if version and machine.get("module") and version != machine.driver and "compat" not in library:
        problem = f"The kernel module is {machine.driver}, but {library} is {version}."
        return [cause_finding("driver-library-mismatch", problem)]
    if not library:
        stack = Stack(gpus=machine.gpus, driver=machine.driver)
        remedy = f"Install {driver_command(stack, machine.distribution)}."
        return [
            cause_finding("cuda-library-missing", "The driver's libcuda.so.1 is missing.", remedy)
        ]
    if machine.all("node") and "usable" not in machine.all("node"):
        remedy = "Join the group that `ls -l /dev/nvidia0` shows: `sudo usermod -aG GROUP $USER`."
        return [cause_finding("gpu-forbidden", "You may not open /dev/nvidia*.", remedy)]
    if _hidden(machine):
        value = machine.get("CUDA_VISIBLE_DEVICES")
        return [
            cause_finding(
                "gpu-hidden", f"CUDA_VISIBLE_DEVICES is {value!r}, which names no GPU here."
            )
        ]
    return []


def _hidden(machine: Machine) -> bool:
    """Returns whether CUDA_VISIBLE_DEVICES hides every GPU.

    Only its first entry is checked, because CUDA stops reading at the first invalid one.
    """
    value = machine.get("CUDA_VISIBLE_DEVICES")
    first = (value or "").partition(",")[0].strip()
    if value is None or first.startswith(("GPU-", "MIG-")):
        return False
    count = len(machine.smi_rows or machine.all("pci"))
    return not (first.isdecimal() and len(first) < 5 and int(first) < count)


def _library_version(path: str) -> str | None:
    version = re.search(r"libcuda\.so\.([0-9]{3}[0-9.]+)$", path)
    return read_version("driver", version[1]) if version else None


def _unexplained(machine: Machine, cuda: Loaded) -> list[Finding]:
    """Diagnoses the driver's error messages, for when no other check found a cause."""
    if machine.get("nvidia_smi_started") and not machine.get("finished"):
        return [cause_finding("gpu-fault", "nvidia-smi hangs.")]
    if cuda.stopped and cuda.facts:
        return [cause_finding("gpu-fault", f"The driver was called, and {cuda.stopped}")]
    facts = cuda.facts
    result = facts.get("driver_error") or f"cuInit: {facts.get('cu_init_name')}"
    output = "\n".join([*machine.all("kernel_log"), *machine.all("nvidia_smi"), result])
    # The module and the card have been seen, which rules these causes out.
    ruled_out = ("no-gpu", "driver-not-loaded", "container-without-gpu")
    found = [it for it in explained("The driver", output) if it.code not in ruled_out]
    detail = result.strip().splitlines()[-1] if facts else " ".join(machine.all("nvidia_smi"))
    return found or [
        cause_finding("gpu-fault", f"The driver is loaded, but offers no GPU ({detail}).")
    ]


def _warnings(machine: Machine) -> Iterator[Finding]:
    """Yields warnings about faults that do not stop the GPU from working at present."""
    if machine.gpus and machine.get("docker") and not machine.get("container_toolkit"):
        problem = "Docker is installed without NVIDIA's container toolkit, so --gpus will fail."
        yield cause_finding("container-runtime-missing", problem, severity="warning")
    if home := machine.get("missing_cuda_home"):
        yield cause_finding(
            "nvcc-missing", f"CUDA_HOME is {home}, which does not exist.", severity="warning"
        )
    for index, (_, _, used, total) in enumerate(machine.smi_rows):
        if used.isdecimal() and total.isdecimal() and int(used) > _NEARLY_FULL * int(total):
            problem = f"Other programs hold {used} of the {total} MiB of GPU {index}."
            yield cause_finding("out-of-memory", problem, "`nvidia-smi` lists them.", "warning")
    compiling = Stack(
        gpus=machine.gpus,
        driver=machine.driver,
        cuda=read_version("cuda", machine.get("nvcc") or ""),
        gcc=read_version("gcc", machine.get("gcc") or ""),
    )
    for misfit in misfits(compiling, machine.distribution) if compiling.cuda else ():
        yield replace(misfit, severity="warning", problem=f"For nvcc's programs: {misfit.problem}")
