"""Extension points where a new kind is one new file in a package."""

import importlib
import inspect
import pkgutil
from typing import TypeVar

T = TypeVar("T")


def kinds_in(package: str, base: type[T]) -> list[type[T]]:
    """The concrete subclasses of `base` that the package's modules define."""
    found = pkgutil.iter_modules(importlib.import_module(package).__path__, f"{package}.")
    return [
        kind
        for module in found
        for _, kind in inspect.getmembers(importlib.import_module(module.name), inspect.isclass)
        if issubclass(kind, base)
        and kind.__module__.startswith(module.name)
        and not inspect.isabstract(kind)
    ]
