"""Edits TOML files of ETF patterns."""

import re
import tomllib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import tomlkit
from pydantic import TypeAdapter
from tomlkit.exceptions import InvalidStringError

from ...errors import WeakError
from ...etf.patterns import read_pattern_file
from .rule_files import Rule, RuleFile
from .text_files import TextFile, split_lines

# The keys of a [[patterns]] table, in the order in which they are written, with their defaults.
_DEFAULTS: dict[str, Any] = {
    "id": None,
    "outer": "",
    "main": "",
    "on": "etf",
    "scope": "sentence",
    "case_sensitive": False,
    "examples": (),
    "counter_examples": (),
}
_RULE_ADAPTER = TypeAdapter(Rule)


class EtfFile(RuleFile):
    """A file of ETF patterns. A rule's index is that of its [[patterns]] table."""

    def normalize_rule(self, rule: Rule) -> Rule:
        if not rule.pattern.strip():
            raise WeakError("The main regex is empty.")
        next_id = max((x.id or 0 for x in self.list_rules()), default=0) + 1
        return replace(rule, label="", id=next_id if rule.id is None else rule.id)

    def _read_rules(self, path: Path) -> Iterator[tuple[Rule, int]]:
        for index, table in enumerate(read_pattern_file(path)[0]):
            try:
                fields = _read_fields(table)
                yield (
                    _RULE_ADAPTER.validate_python({"pattern": fields.pop("main"), **fields}),
                    index,
                )
            except TypeError, ValueError:
                raise WeakError(
                    f"{path}: entry {index + 1} of the patterns has a value of the wrong type."
                ) from None

    def _write_rule(self, file: TextFile, index: int | None, rule: Rule | None) -> None:
        fields = _to_fields(rule) if rule else {}
        if index is None:
            values = {key: _to_toml(x) for key, x in fields.items() if x != _DEFAULTS[key]}
            separator = [""] if file.lines else []
            for line in [*separator, "[[patterns]]", *split_lines(tomlkit.dumps(values))]:
                file.append(line.rstrip("\n"))
            return
        text = "".join(file.lines)
        document: Any = tomlkit.parse(text)
        table = document["patterns"][index]
        old_fields = _read_fields(tomllib.loads(text)["patterns"][index])
        for key in [key for key in fields if fields[key] != old_fields[key]] if rule else [*table]:
            if rule and fields[key] != _DEFAULTS[key]:
                table[key] = _to_toml(fields[key])
            else:
                del table[key]
        # tomlkit ends the lines that it adds with LF.
        text = document.as_string()
        if file.newline == "\r\n":
            text = re.sub(r"(?<!\r)\n", file.newline, text)
        file.lines = split_lines(text)
        if rule is None:
            # Delete only its keys and its header: a table also owns the comments that follow it.
            header_indices = [
                n for n, x in enumerate(file.lines) if re.match(r"\s*\[\[\s*patterns", x)
            ]
            if len(header_indices) != len(tomllib.loads("".join(file.lines))["patterns"]):
                raise WeakError(f"Delete this pattern from {self.path} in an editor.")
            del file.lines[header_indices[index or 0]]


def _read_fields(table: Any) -> dict[str, Any]:
    """Return the value of each key of `_DEFAULTS`, with the examples as tuples."""
    fields = {key: dict(table).get(key, default) for key, default in _DEFAULTS.items()}
    for key in ("examples", "counter_examples"):
        fields[key] = (fields[key],) if isinstance(fields[key], str) else tuple(fields[key])
    return fields


def _to_fields(rule: Rule) -> dict[str, Any]:
    return {key: getattr(rule, "pattern" if key == "main" else key) for key in _DEFAULTS}


def _to_toml(value: Any) -> Any:
    """Return a string as a literal one if TOML allows it, so that backslashes need no escapes."""
    if isinstance(value, tuple):
        array = tomlkit.array()
        array.extend(value)
        return array.multiline(len(value) > 1)
    if not isinstance(value, str):
        return value
    try:
        return tomlkit.string(value, literal=True)
    except InvalidStringError:
        return tomlkit.string(value)
