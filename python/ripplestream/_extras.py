"""Packages that only some features need."""

from importlib import import_module
from typing import Any


def require(module: str, extra: str) -> Any:
    """Imports a module, or says which extra of this package brings it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        # A package that is there and lacks one of its own dependencies has a better message than ours.
        if not f"{module}.".startswith(f"{error.name}."):
            raise
        advice = f"pip install 'ripplestream[{extra}]'"
        raise ModuleNotFoundError(f"this needs {error.name}: {advice}", name=error.name) from None
