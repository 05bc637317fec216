"""The package's exceptions, and helpers that validate parameters and format messages."""

from collections.abc import Collection, Iterable
from difflib import get_close_matches
from importlib import import_module
from math import inf
from typing import Any

lazy from spacy.tokens import Doc


class WeakError(ValueError):
    """Invalid input or configuration. The commands print its message without a traceback."""


class NoSourcesError(WeakError):
    """A pipeline has no source, and its corpus has no votes."""


class SetupError(WeakError):
    """An error that no document caused, so a run neither retries nor skips documents."""


def format_suggestion(name: str, known: Iterable[str]) -> str:
    """Return a sentence that suggests the `known` names closest to the invalid `name`."""
    by_folded = {option.casefold(): option for option in sorted(known)}
    if not by_folded:
        return "There are none."
    if close := get_close_matches(name.casefold(), by_folded, cutoff=0.5):
        return f"Did you mean {' or '.join(repr(by_folded[match]) for match in close)}?"
    return f"There are: {', '.join(map(repr, list(by_folded.values())[:20]))}."


def validate_choice(name: str, value: str, options: Collection[str]) -> None:
    """Raise WeakError unless `value` of the parameter `name` is one of `options`."""
    if value not in list(options):  # `value` may be unhashable
        raise WeakError(f"{name} is {value!r}; use one of {', '.join(map(repr, options))}.")


def validate_range(
    owner: str,
    name: str,
    value: float,
    minimum: float,
    maximum: float = inf,
    *,
    include_maximum: bool = True,
) -> None:
    """Raise WeakError if the parameter `name` of `owner` is out of range or NaN."""
    if not (minimum <= value < maximum or (include_maximum and value == maximum)):
        interval = f"in [{minimum}, {maximum}{']' if include_maximum else ')'}"
        expected = f">= {minimum}" if maximum == inf else interval
        raise WeakError(f"{owner}: `{name}` must be {expected}; got {value!r}.")


def check_format_version(subject: object, version: Any, latest: int) -> None:
    """Raise WeakError unless `subject`, a path or a quoted name, has a format in 1..`latest`."""
    if version not in range(1, latest + 1):
        raise WeakError(
            f"{subject} is in format {version}, and this release of spacy_weak reads formats "
            f"up to {latest}. Upgrade spacy_weak."
        )


def import_extra(module: str, extra: str, needed_by: str = "This source") -> Any:
    """Import `module`, or raise SetupError that names the `extra` to install."""
    try:
        return import_module(module)
    except ImportError as error:
        raise SetupError(
            f"{needed_by} needs the package {module.partition('.')[0]} ({error}). "
            f'In your clone of spacy_weak, run: pip install ".[{extra}]"'
        ) from None


def describe_doc(doc: Doc) -> str:
    """Identify `doc` in a message by its id, if any, and its first tokens."""
    prefix = repr(doc[:8].text[:60] + ("..." if len(doc) > 8 else ""))
    if "id" in doc.user_data:
        return f"document {doc.user_data['id']!r} ({prefix})"
    return f"document {prefix}"
