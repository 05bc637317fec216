"""A split of the WRENCH benchmark: one JSON object, with an item for each document."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ...errors import WeakError
from ...util.files import Location, read_json
from ..annotation import RecordFields, decode_tags, parse_integer

_ABSTAIN = -1


def is_split(data: Any) -> bool:
    """Return True if the parsed JSON `data` has the structure of a WRENCH split."""
    items = data.values() if isinstance(data, dict) else ()
    return bool(items) and all(isinstance(x, dict) and "weak_labels" in x for x in items)


def read_split(path: Path, data: RecordFields) -> Iterator[tuple[Location, RecordFields]]:
    """Yield plain records. `label.json` and `meta.json` name the classes and the sources."""
    classes, meta = _read_sibling(path, "label.json"), _read_sibling(path, "meta.json")
    for key, item in data.items():
        location = Location(path, item=f"item {key!r}")
        try:
            is_tokenized = isinstance(item["data"]["text"], list)
            fields, votes = _parse_tags(item) if is_tokenized else _parse_classes(item, classes)
            sources = meta.get("lf") or [f"lf{index}" for index in range(len(votes))]
            fields |= {"id": key, "votes": dict(zip(sources, votes, strict=bool(votes)))}
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise WeakError(f"{location}: not in WRENCH's format ({error!r}).") from None
        yield location, fields


def _parse_tags(item: RecordFields) -> tuple[RecordFields, list[Any]]:
    words, weak_labels, gold = item["data"]["text"], item["weak_labels"], item.get("label")
    gold = None if gold == _ABSTAIN else gold
    if any(len(rows) != len(words) for rows in (weak_labels, words if gold is None else gold)):
        raise ValueError("the labels and the words differ in length")
    votes = [list(map(list, decode_tags("weak_labels", x))) for x in zip(*weak_labels, strict=True)]
    spans = None if gold is None else list(map(list, decode_tags("label", gold)))
    return {"words": words, "spans": spans}, votes


def _parse_classes(item: RecordFields, classes: RecordFields) -> tuple[RecordFields, list[Any]]:
    indices = map(parse_integer, (*item["weak_labels"], item.get("label")))
    *votes, label = (
        None if index in (_ABSTAIN, None) else classes.get(str(index), str(index))
        for index in indices
    )
    return {**item["data"], "label": label}, votes


def _read_sibling(path: Path, name: str) -> Any:
    return read_json(path.with_name(name)) if path.with_name(name).exists() else {}
