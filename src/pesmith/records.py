"""Frozen dataclasses as plain data and back, which is what lets a model file do without pickle.

Only classes marked `@stored(name)` can be rebuilt. Their names and fields are part of the file format, but for
fields whose metadata say {"stored": False}.
"""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import numpy as np

_Class = TypeVar("_Class", bound=type)
_CLASSES: dict[str, type] = {}
_NAMES: dict[type, str] = {}


def stored(name: str) -> Callable[[_Class], _Class]:
    """Let a dataclass be written to model files under `name`."""

    def register(cls: _Class) -> _Class:
        _CLASSES[name], _NAMES[cls] = cls, name
        return cls

    return register


def flatten(value: Any, arrays: dict[str, np.ndarray], path: str) -> Any:
    """`value` as JSON data. Its arrays go into `arrays`, named by their place in the tree."""
    if isinstance(value, np.ndarray):
        arrays[path] = value
        return {"array": path}
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, tuple | list):
        return [flatten(item, arrays, f"{path}.{i}") for i, item in enumerate(value)]
    if dataclasses.is_dataclass(value):
        names = [field.name for field in dataclasses.fields(value) if field.metadata.get("stored", True)]
        fields = {name: flatten(getattr(value, name), arrays, f"{path}.{name}") for name in names}
        return {"type": _NAMES[type(value)], "fields": fields}
    return value


def rebuild(data: Any, arrays: Mapping[str, np.ndarray]) -> Any:
    """The inverse of `flatten`. Lists come back as tuples."""
    if isinstance(data, list):
        return tuple(rebuild(item, arrays) for item in data)
    if not isinstance(data, dict):
        return data
    if "array" in data:
        return arrays[data["array"]]
    return _CLASSES[data["type"]](**{name: rebuild(item, arrays) for name, item in data["fields"].items()})
