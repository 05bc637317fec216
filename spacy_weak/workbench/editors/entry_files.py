"""Edits word lists, and files of examples, regexes or token patterns."""

import csv
import io
import json
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from ...errors import WeakError
from ...matcher import entries
from ...util.files import get_file_type
from ...util.tables import DELIMITERS, escape_formula, find_header, read_cells
from .rule_files import Rule, RuleFile
from .text_files import TextFile, parse_line_index

_TRAILING_COMMENT = re.compile(r"\s+#\s+\S.*")


class EntryFile(RuleFile):
    """A file of phrases, regexes or token patterns: lines, a table or JSON Lines."""

    def parse_pattern(self, rule: Rule) -> Any:
        """Return the rule's pattern as its source takes it: a string, or parsed JSON."""
        is_json = (
            self._is_json and re.match(r'\[\s*["{]', rule.pattern) and self.rule_type != "regex"
        )
        if self.rule_type != "tokens" and not is_json:
            return rule.pattern
        try:
            return json.loads(rule.pattern)
        except (ValueError, RecursionError) as error:
            raise WeakError(f'Write JSON, as in [{{"LOWER": "oslo"}}]: {error}.') from None

    @property
    def _is_json(self) -> bool:
        return get_file_type(self.path) in ("json", "jsonl", "ndjson")

    def normalize_rule(self, rule: Rule) -> Rule:
        if not rule.pattern.strip():
            raise WeakError("The rule is empty.")
        if self.rule_type == "regex":
            return Rule(_bracket_edge_spaces(rule.pattern.strip("\r\n")), self.label or rule.label)
        rule = Rule(rule.pattern.strip(), self.label or rule.label)
        if not isinstance(value := self.parse_pattern(rule), str):
            return replace(rule, pattern=_format_pattern(value))
        return replace(rule, pattern=" ".join(value.split()))

    def _read_rules(self, path: Path) -> Iterator[tuple[Rule, int]]:
        columns = self.settings.get("column"), self.settings.get("label_column")
        for entry in entries.read_entries(
            path, self.label, *columns, regexes=self.rule_type == "regex"
        ):
            yield (
                Rule(_format_pattern(entry.value), entry.label),
                parse_line_index(entry.location) or 0,
            )

    def _write_rule(self, file: TextFile, index: int | None, rule: Rule | None) -> None:
        old, line_count = "" if index is None else file.lines[index].rstrip("\r\n"), 1
        if self._is_json:
            line = rule and self._format_json_line(old, rule)
        elif get_file_type(self.path) in entries.TABLE_TYPES or self.settings.get("column"):
            line, line_count = self._format_row(file, index, rule)
        else:
            comment = self.rule_type != "regex" and _TRAILING_COMMENT.search(old)
            line = rule and self._escape_comments(rule.pattern) + (comment[0] if comment else "")
        if index is not None:
            file.replace_lines(index, [line] if line else [], line_count)
        elif line:
            file.append(line)

    def _escape_comments(self, text: str) -> str:
        """Escape each # that would start a comment."""
        if self.rule_type == "regex":
            return re.sub(r"^#", r"\\#", text) if re.match(r"#+(\s|$)", text) else text
        return re.sub(r"(?<!\S)#(?=#*(\s|$))", r"\\#", text)

    def _format_json_line(self, old: str, rule: Rule) -> str:
        record = json.loads(old) if old.lstrip().startswith("{") else {}
        keys = {key.lower(): key for key in record}
        if not self.label:
            record[keys.get("label", "label")] = rule.label
        key = next((keys[name] for name in entries.ENTRY_NAMES if name in keys), "pattern")
        return json.dumps(record | {key: self.parse_pattern(rule)}, ensure_ascii=False)

    def _format_row(
        self, file: TextFile, index: int | None, rule: Rule | None
    ) -> tuple[str | None, int]:
        """Return the row with `rule` and its other cells, and the old row's line count."""
        if not self.path.exists() or entries.is_blank_file(self.path):
            delimiter, width, column, label_column = self._start_table(file)
        else:
            delimiter, width, column, label_column = self.detect_columns(file)
        cells, line_count = [""] * width, 0
        if index is not None:
            reader = csv.reader(file.lines[index:], delimiter=delimiter)
            cells, line_count = next(reader) + cells, reader.line_num
            del cells[max(width, len(cells) - width) :]
        if rule is None:
            return None, line_count
        cells[column] = escape_formula(self._escape_comments(rule.pattern))
        if label_column is not None:
            cells[label_column] = escape_formula(rule.label)
        return _join_cells(cells, delimiter), line_count

    @property
    def _default_delimiter(self) -> str:
        return "," if get_file_type(self.path) == "csv" else "\t"

    def _start_table(self, file: TextFile) -> tuple[str, int, int, int | None]:
        """Write the header row of an empty table, and return the same as `detect_columns`."""
        column, label = self.settings.get("column") or "text", self.settings.get("label_column")
        delimiter = self._default_delimiter
        if isinstance(column, int):  # numbered columns have no header
            label = None if self.label else label or column + 1
            return delimiter, max(column, label or 0), column - 1, label and label - 1
        header = [column] if self.label else [column, label or "label"]
        file.append(_join_cells(header, delimiter))
        return delimiter, len(header), 0, None if self.label else 1

    def detect_columns(self, file: TextFile) -> tuple[str, int, int, int | None]:
        """Return the delimiter, the column count, and the entry and label column indices."""
        column = self.settings.get("column") or entries.find_entry_column(self.path) or 1
        label: Any = None if self.label else self.settings.get("label_column")
        if isinstance(column, int):
            line, cells = max(read_cells(self.path), key=lambda row: len(row[1]))
            rows = {d: next(csv.reader(file.lines[line - 1 :], delimiter=d)) for d in DELIMITERS}
            default = self._default_delimiter
            matching = [d for d in (default, *DELIMITERS) if rows[d] == cells] or [default]
            return (
                matching[0],
                len(cells),
                column - 1,
                None if self.label else (label or column + 1) - 1,
            )
        label = None if self.label else label or entries.find_label_column(self.path, column)
        _, delimiter, header = find_header(self.path, [column, label or column]) or (0, "", [])
        names = [" ".join(name.split()).casefold() for name in header]
        entry_index, label_index = (
            x and names.index(" ".join(x.split()).casefold()) for x in (column, label)
        )
        return delimiter, len(header), int(entry_index), label_index


def _join_cells(cells: list[str], delimiter: str) -> str:
    if delimiter == "\t" and not any(re.search(r'^"|[\t\r\n]', cell) for cell in cells):
        return delimiter.join(cells)  # most TSV readers treat quotes as text
    csv.writer(stream := io.StringIO(), delimiter=delimiter).writerow(cells)
    return stream.getvalue().removesuffix("\r\n")


def _bracket_edge_spaces(regex: str) -> str:
    """Write a leading or trailing space as `[ ]`, since the readers strip each entry."""
    regex = re.sub(r"(?<!\\)((?:\\\\)*)\\? \Z", r"\1[ ]", regex)
    return re.sub(r"\A ", "[ ]", regex)


def _format_pattern(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
