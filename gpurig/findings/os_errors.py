"""Turns an error of the operating system into a finding."""

import errno

from gpurig.findings import Finding


def os_error_finding(error: OSError) -> Finding:
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        remedy = "Free some space, or point GPURIG_CACHE at a bigger disk."
        return Finding("disk-full", "error", str(error), remedy)
    return Finding("system-error", "error", str(error), "Mend that, and run the command again.")
