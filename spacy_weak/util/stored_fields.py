"""Dataclasses as stored dicts, under keys that are independent of Python names.

A field that is not declared with `stored_field`, as in a user's dataclass, is stored by its name.
"""

from collections.abc import Mapping
from dataclasses import MISSING, field, fields, is_dataclass
from typing import Any, get_args, get_type_hints


def stored_field(key: str, default: Any = MISSING, **options: Any) -> Any:
    """Declare a dataclass field that is stored as `key`. Changing `key` changes the format."""
    return field(default=default, metadata={"stored_key": key}, **options)


def get_field_names(cls: Any) -> dict[str, str]:
    """Map each stored key of the dataclass `cls` to the name of its field."""
    return {item.metadata.get("stored_key", item.name): item.name for item in fields(cls)}


def serialize_dataclass(value: Any) -> Any:
    """Convert a dataclass and the dataclasses in its fields to dicts; return other values as is."""
    if not is_dataclass(value):
        return value
    names = get_field_names(value)
    return {key: serialize_dataclass(getattr(value, name)) for key, name in names.items()}


def deserialize_dataclass(annotation: Any, data: Mapping[str, Any] | None) -> Any:
    """Invert `serialize_dataclass` for the type `annotation`. Raise KeyError for a missing key."""
    cls: Any = next(filter(is_dataclass, (annotation, *get_args(annotation))), None)
    if cls is None or data is None:
        return data
    hints, names = get_type_hints(cls), get_field_names(cls)
    return cls(**{name: deserialize_dataclass(hints[name], data[k]) for k, name in names.items()})
