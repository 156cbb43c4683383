"""The Outward checker: `outward.check("certificate.json")` returns a `Report`."""

from typing import TYPE_CHECKING, Any

from outward.report import Report

if TYPE_CHECKING:
    from outward.tools.checking import check

__version__ = "0.2.0"
__all__ = ["Report", "check"]


def __getattr__(name: str) -> Any:
    # numpy loads on first use, after a command has chosen its BLAS threads.
    if name == "check":
        from outward.tools.checking import check

        return check
    raise AttributeError(f"module 'outward' has no attribute {name!r}")
