"""Bayesian mixtures of logistic regressions for grouped yes/no data."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from hibermimo import coda
    from hibermimo.api.compare import compare
    from hibermimo.api.facade import Fit
    from hibermimo.api.functions import fit, load
    from hibermimo.errors import InputError, ToolError

__all__ = ["Fit", "InputError", "ToolError", "coda", "compare", "fit", "load"]

_DEFINING_MODULES = {
    "Fit": "api.facade",
    "InputError": "errors",
    "ToolError": "errors",
    "compare": "api.compare",
    "fit": "api.functions",
    "load": "api.functions",
}


def __getattr__(name: str) -> object:
    """Import a public name on first use, so that the command line imports no numerical library."""
    if name == "coda":
        return import_module("hibermimo.coda")
    if name in _DEFINING_MODULES:
        return getattr(import_module(f"hibermimo.{_DEFINING_MODULES[name]}"), name)
    raise AttributeError(f"module 'hibermimo' has no attribute {name!r}")


def __dir__() -> list[str]:
    """Return the public names, for completion in a notebook."""
    return __all__
