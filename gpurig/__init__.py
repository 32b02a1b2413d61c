"""Reproducible, verified GPU environments from one YAML spec.

The names in `__all__` are gpurig's whole public API, and docs/api.md describes them. Every
submodule is internal.
"""

# This file must run on Python 3.6 with no packages, because `python3 -m gpurig.probe` imports it.
# So the API is imported only when one of its names is used.

__all__ = [
    "AuditResult",
    "BadInput",
    "BuildResult",
    "CheckResult",
    "DiagnosisResult",
    "Finding",
    "GpurigError",
    "LockResult",
    "Progress",
    "ToolFailed",
    "VerifyResult",
    "audit_image",
    "build_image",
    "check",
    "diagnose_log",
    "lock_spec",
    "verify_image",
]

TYPE_CHECKING = False
if TYPE_CHECKING:
    from gpurig.api import (
        AuditResult,
        BuildResult,
        CheckResult,
        DiagnosisResult,
        LockResult,
        VerifyResult,
        audit_image,
        build_image,
        check,
        diagnose_log,
        lock_spec,
        verify_image,
    )
    from gpurig.findings import BadInput, Finding, GpurigError, ToolFailed
    from gpurig.progress import Progress
else:
    import sys

    if sys.version_info >= (3, 11):  # noqa: UP036
        from gpurig import _import_hook

        _import_hook.install()

    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from importlib import import_module

        return getattr(import_module("gpurig.api"), name)

    def __dir__():
        return sorted({*globals(), *__all__})
