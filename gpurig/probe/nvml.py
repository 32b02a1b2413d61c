"""Reads a GPU's temperature, clocks, ECC errors and throttle reasons from NVML."""

import ctypes
from ctypes import byref, c_uint, c_ulonglong, c_void_p
from typing import Any, Dict

_SM_CLOCK, _MEMORY_CLOCK = 1, 2
_CORRECTED, _UNCORRECTED, _SINCE_DRIVER_LOAD = 0, 1, 0
# For each reading: NVML's function, the type of its result, and its further arguments.
_READINGS = {
    "temperature": ("nvmlDeviceGetTemperature", c_uint, 0),
    "sm_mhz": ("nvmlDeviceGetClockInfo", c_uint, _SM_CLOCK),
    "memory_mhz": ("nvmlDeviceGetClockInfo", c_uint, _MEMORY_CLOCK),
    "max_sm_mhz": ("nvmlDeviceGetMaxClockInfo", c_uint, _SM_CLOCK),
    "ecc_corrected": ("nvmlDeviceGetTotalEccErrors", c_ulonglong, _CORRECTED, _SINCE_DRIVER_LOAD),
    "ecc_uncorrected": (
        "nvmlDeviceGetTotalEccErrors",
        c_ulonglong,
        _UNCORRECTED,
        _SINCE_DRIVER_LOAD,
    ),
    "pcie_generation": ("nvmlDeviceGetMaxPcieLinkGeneration", c_uint),
    "pcie_lanes": ("nvmlDeviceGetCurrPcieLinkWidth", c_uint),
    "throttle": ("nvmlDeviceGetCurrentClocksThrottleReasons", c_ulonglong),
}
SYMBOLS = sorted(
    {"nvmlInit_v2", "nvmlSystemGetDriverVersion", "nvmlDeviceGetHandleByPciBusId_v2"}
    | {str(reading[0]) for reading in _READINGS.values()}
)
# The bits of NVML's mask of throttle reasons.
_THROTTLES = {
    0x2: "application clocks",
    0x4: "power cap",
    0x8: "hardware slowdown",
    0x10: "sync boost",
    0x20: "temperature",
    0x40: "temperature",
    0x80: "power brake",
}


class Health:
    """NVML's view of the GPU at one PCI address."""

    def __init__(self, pci_address: str) -> None:
        self._device = c_void_p()
        try:
            self._library = ctypes.CDLL("libnvidia-ml.so.1")
        except OSError:
            return
        if self._library.nvmlInit_v2() == 0:
            self._library.nvmlDeviceGetHandleByPciBusId_v2(
                pci_address.encode(), byref(self._device)
            )

    def read(self) -> Dict[str, Any]:
        """Return the readings that the card and driver support, or none if NVML is missing."""
        if not self._device:
            return {}
        version = ctypes.create_string_buffer(96)
        self._library.nvmlSystemGetDriverVersion(version, len(version))
        found: Dict[str, Any] = {"driver": version.value.decode()}
        for name, reading in _READINGS.items():
            function: Any = getattr(self._library, str(reading[0]), None)
            value = reading[1]()  # type: ignore[operator]
            if function and function(self._device, *reading[2:], byref(value)) == 0:
                found[name] = value.value
        if "throttle" in found:
            bits = found["throttle"]
            found["throttle"] = sorted({why for bit, why in _THROTTLES.items() if bits & bit})
        return found
