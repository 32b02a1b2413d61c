"""The peak throughput of each card, against which the probe's measurements are judged."""

import re
from typing import Any, Dict, Optional, Tuple

# For each CUDA device, at boost clock: TFLOPS in FP32, GB/s of memory, and the PCIe generation.
# Source: third-party tables of NVIDIA's datasheets, which differ by up to 7%.
_DATASHEETS = {
    "GRID K520": (2.29, 160, 3),
    "Tesla K20[mc]": (3.52, 208, 2),
    "Tesla K40[mc]": (5.04, 288, 3),
    "Tesla K80": (4.37, 240, 3),
    "Tesla M60": (4.83, 160, 3),
    "Tesla P100-PCIE-16GB": (9.34, 732, 3),
    "GeForce GTX 1080 Ti": (11.34, 484, 3),
    "Tesla V100-SXM2-(16|32)GB": (15.7, 900, 3),
    "Tesla T4": (8.1, 320, 3),
    "GeForce RTX 2080 Ti": (13.45, 616, 3),
    "A100-SXM4-40GB": (19.5, 1555, 4),
    "A10G": (31.5, 600, 4),
    "GeForce RTX 3090": (35.58, 936, 4),
    "L4": (30.3, 300, 4),
    "L40S": (91.6, 864, 4),
    "GeForce RTX 4090": (82.6, 1008, 4),
    "H100 PCIe": (51.2, 2039, 5),
    "H100 80GB HBM3": (66.9, 3352, 5),
    "B200": (75, 7700, 5),
    "GeForce RTX 5090": (104.8, 1792, 5),
}
_PCIE_X16_GB_PER_SECOND = {1: 4.0, 2: 8.0, 3: 15.75, 4: 31.5, 5: 63.0, 6: 121.0}


def _fp32_units(sm: int) -> int:
    """Return the number of FP32 units in each multiprocessor of an architecture.

    The source is the table of throughput in the CUDA programming guide.
    """
    return 192 if sm < 50 else 64 if sm in (60, 70, 75, 80) else 128


def _datasheet(gpu: Dict[str, Any]) -> Optional[Tuple[float, float, int]]:
    rows = _DATASHEETS.items()
    return next((row for name, row in rows if re.fullmatch(f"(NVIDIA )?{name}", gpu["name"])), None)


def fp32_at(gpu: Dict[str, Any], megahertz: float) -> float:
    """Return the card's peak FP32 throughput at a given clock, in TFLOPS."""
    return float(2 * gpu["sm_count"] * _fp32_units(gpu["sm"]) * megahertz / 1e6)


def peak(gpu: Dict[str, Any], kind: str) -> Optional[float]:
    """Return the peak for a kind of figure, or None if it is not known.

    The kind is "fp32" (TFLOPS), "memory" (GB/s), or any kind of transfer (GB/s of PCIe x16). The
    peak is the datasheet's. For a card that is not listed, it is computed from the units and the
    top clocks that the card reports.
    """
    listed = _datasheet(gpu)
    if kind == "fp32":
        return listed[0] if listed else fp32_at(gpu, gpu["clock_khz"] / 1e3)
    if kind == "memory":
        return listed[1] if listed else 2 * gpu["memory_clock_khz"] * gpu["bus_bits"] / 8e6 or None
    return _PCIE_X16_GB_PER_SECOND.get(listed[2] if listed else gpu.get("pcie_generation", 0))
