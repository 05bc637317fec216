"""Reads, validates and compiles ETF patterns."""

import re
import tomllib
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import regex

from ..errors import WeakError, format_suggestion, validate_choice
from ..util.files import MissingRuleFileError, read_lines
from ..util.regex_limits import compute_max_repeat_count
from ..util.stored_fields import get_field_names, serialize_dataclass, stored_field

MAX_REGEX_LENGTH = 500_000
MAX_REPEAT_COUNT = 1_000
MAX_VARIABLE_DEPTH = 50
SELECT = "select"
EMBEDDED = re.compile(r"\[\[\[\s*([^\W\d]\w*)\s*\]\]\]")
_NAME = r"[^\W\d]\w*"
_VARIABLE = re.compile(rf"<<<\s*({_NAME})\s*>>>")

type Variables = Mapping[str, str | Sequence[str]]


MAX_FILE_CHARACTERS = 20_000_000
_TABLES = ("patterns", "variables")


_BRACKET = re.compile(r"\[|\](?:\(([^\W\d]\w*)\))?")


@dataclass(frozen=True, eq=False)
class Pattern:
    """A valid pattern. Its regexes contain no variables, but may contain `[[[TYPE]]]`."""

    id: int = stored_field("id")
    main: str = stored_field("main")
    outer: str | None = stored_field("outer", None)
    case_sensitive: bool = stored_field("case_sensitive", False)
    on: str = stored_field("on", "etf")
    scope: str = stored_field("scope", "sentence")
    examples: Sequence[str] = stored_field("examples", ())
    counter_examples: Sequence[str] = stored_field("counter_examples", ())

    @cached_property
    def sources(self) -> list[str]:
        return [self.main] if self.outer is None else [self.main, self.outer]

    @cached_property
    def embedded(self) -> list[str]:
        """The labels that the regexes refer to with `[[[TYPE]]]`."""
        return sorted({name for source in self.sources for name in EMBEDDED.findall(source)})

    @cached_property
    def regexes(self) -> list[regex.Pattern]:
        """The main and outer regexes, for a text with no mention of an embedded type."""
        return self.compile_regexes({})

    @cached_property
    def labels(self) -> list[str]:
        return [name for name in self.regexes[0].groupindex if not name.startswith("_")]

    def compile_regexes(self, types: Mapping[str, str]) -> list[regex.Pattern]:
        """Compile the main and outer regexes, substituting `types` for each `[[[TYPE]]]`."""
        sources = [EMBEDDED.sub(lambda m: types.get(m[1], "(?:(?!))"), s) for s in self.sources]
        return [_compile_source(source, self.case_sensitive) for source in sources]

    def to_dict(self) -> dict[str, Any]:
        return serialize_dataclass(self)


_FIELD_NAMES = get_field_names(Pattern)


@lru_cache(maxsize=256)
def _compile_source(source: str, case_sensitive: bool) -> regex.Pattern:
    flags = regex.V0 if case_sensitive else regex.V0 | regex.IGNORECASE
    return regex.compile(source, flags, cache_pattern=False)


def read_variables(definitions: Variables) -> dict[str, str]:
    """Return each definition as one regex. A list becomes an alternation."""
    if not isinstance(definitions, Mapping):
        raise WeakError(f"`variables` must map names to regexes; got {definitions!r:.60}.")
    variables = {}
    for name, value in definitions.items():
        if not (isinstance(name, str) and re.fullmatch(_NAME, name)):
            raise WeakError(f"The variable name {name!r} must be letters, digits and underscores.")
        options = [value] if isinstance(value, str) else value
        if not (_is_string_list(options) and options and all(options)):
            raise WeakError(f"The variable {name} must be a regex or a list of them, none empty.")
        variables[name] = "|".join(options)
    return variables


def read_patterns(
    entries: Iterable[Any], variables: Mapping[str, str], existing: Sequence[Pattern] = ()
) -> list[Pattern]:
    """Validate `entries`, and return them together with `existing`, in order of id."""
    if isinstance(entries, str | Mapping) or not isinstance(entries, Iterable):
        raise WeakError(f"`patterns` must be a list of mappings; got {entries!r:.60}.")
    expanded: dict[str, str] = {}
    by_id = {pattern.id: pattern for pattern in existing}
    for position, entry in enumerate(entries, 1):
        pattern_id = entry.get("id") if isinstance(entry, Mapping) else None
        if type(pattern_id) is not int or abs(pattern_id) >= 2**63:
            raise WeakError(
                f"Entry {position} of the patterns needs an `id` that is an unquoted whole "
                f"number; got {pattern_id!r:.60}."
            )
        try:
            if pattern_id in by_id:
                raise WeakError("another pattern has the same id.")
            by_id[pattern_id] = _read_pattern(entry, variables, expanded)
        except WeakError as error:
            raise WeakError(f"Pattern {pattern_id}: {error}") from None
    patterns = [by_id[pattern_id] for pattern_id in sorted(by_id)]
    _check_embedded(patterns)
    return patterns


def _read_pattern(
    entry: Mapping[str, Any], variables: Mapping[str, str], expanded: dict[str, str]
) -> Pattern:
    values = {key: value for key, value in entry.items() if value is not None}
    for key, value in values.items():
        if key not in _FIELD_NAMES:
            suggestion = format_suggestion(str(key), _FIELD_NAMES)
            raise WeakError(f"{key!r} is not a key of a pattern. {suggestion}")
        if key in ("main", "outer"):
            if not isinstance(value, str):
                raise WeakError(f"`{key}` must be a regex in quotes; got {value!r:.60}.")
            values[key] = _expand_variables(value, f"`{key}`", variables, expanded, ())
        elif key in ("on", "scope"):
            values[key] = str(value).lower()
            valid_values = ("etf", "plain") if key == "on" else ("sentence", "document")
            validate_choice(f"`{key}`", values[key], valid_values)
        elif key == "case_sensitive" and not isinstance(value, bool):
            raise WeakError(f"`{key}` must be true or false, unquoted; got {value!r}.")
        elif key.endswith("examples"):
            texts = [value] if isinstance(value, str) else value
            if not _is_string_list(texts):
                raise WeakError(f"`{key}` must be a list of texts; got {value!r:.60}.")
            values[key] = tuple(texts)
    if "main" not in values:
        raise WeakError("it has no `main` regex.")
    pattern = Pattern(**{_FIELD_NAMES[key]: value for key, value in values.items()})
    if not pattern.labels:
        raise WeakError("`main` has no named group to extract, such as (?P<PERSON>.*?).")
    if pattern.outer is not None and SELECT not in pattern.regexes[1].groupindex:
        raise WeakError("`outer` has no group named select, such as (?P<select>.*?).")
    for example in pattern.examples:
        for _, _, label in read_example(example)[1]:
            if label not in pattern.labels:
                raise WeakError(
                    f"the example {example!r} marks {label!r}, which is no group of `main`. "
                    f"{format_suggestion(label, pattern.labels)}"
                )
    return pattern


def _expand_variables(
    source: str,
    location: str,
    variables: Mapping[str, str],
    expanded: dict[str, str],
    path: tuple[str, ...],
) -> str:
    """Substitute the variables in `source`. `expanded` is a cache, `path` the expansion stack."""
    size = len(source)
    for name in _VARIABLE.findall(source):
        if name in path:
            raise WeakError(f"the variables form a cycle: {' -> '.join([*path, name])}.")
        if name not in variables:
            raise WeakError(
                f"{location} uses the unknown variable {name}. {format_suggestion(name, variables)}"
            )
        if len(path) >= MAX_VARIABLE_DEPTH:
            raise WeakError(f"variables nest deeper than the limit of {MAX_VARIABLE_DEPTH}.")
        if name not in expanded:
            inner = (*path, name)
            expanded[name] = _expand_variables(
                _add_word_variants(variables[name]),
                f"the variable {name}",
                variables,
                expanded,
                inner,
            )
        size += len(expanded[name])
    if size > MAX_REGEX_LENGTH:
        raise WeakError(f"{location} is longer than the limit of {MAX_REGEX_LENGTH:,} characters.")
    _check_escapes(source, location)
    result = _VARIABLE.sub(lambda match: f"(?:{expanded[match[1]]})", source)
    if not path:
        _check_syntax(result, location, {n: expanded[n] for n in _VARIABLE.findall(source)})
    return result


def _add_word_variants(definition: str) -> str:
    """Extend a variable of plain words to both apostrophes, and to NFC and NFD."""
    if not regex.fullmatch(r"[\w '’|-]+", definition):
        return definition
    variants = [
        unicodedata.normalize(form, re.sub("['’]", "['’]", word))
        for word in definition.split("|")
        for form in ("NFC", "NFD")
    ]
    words = "|".join(dict.fromkeys(variants))
    return f"(?f:{words})" if "ß" in words else words  # if case is ignored, "ß" then finds "SS"


def _check_escapes(source: str, location: str) -> None:
    if "\b" in source:
        raise WeakError(
            f"{location} holds a backspace, which is what \\b means in double quotes. "
            f"Use single quotes in a file, and a raw string in Python."
        )
    if "<<<" in _VARIABLE.sub("", source):
        raise WeakError(f"{location} has a <<< that starts no variable. Write <<<NAME>>>.")
    if "[[[" in EMBEDDED.sub("", source):
        raise WeakError(f"{location} has a [[[ that starts no type. Write [[[TYPE]]].")


def _check_syntax(source: str, location: str, used: Mapping[str, str]) -> None:
    if compute_max_repeat_count(source) > MAX_REPEAT_COUNT:
        raise WeakError(
            f"{location} repeats something more than the limit of {MAX_REPEAT_COUNT:,} times."
        )
    if message := _find_syntax_error(source):
        for name, definition in used.items():
            if inner := _find_syntax_error(definition):
                raise WeakError(f"the variable {name} in {location} is not a valid regex: {inner}.")
        raise WeakError(f"{location} is not a valid regex: {message}.")


def _find_syntax_error(source: str) -> str | None:
    try:
        Pattern(0, source).compile_regexes({})
    except regex.error as error:
        details: Any = error  # its attributes have no type stubs
        if details.pos is None:
            return details.msg
        return f"{details.msg}, at the end of '{details.pattern[: details.pos + 1][-30:]}'"
    except Exception as error:  # `regex` raises other types on bad flags and deep nesting
        return f"{type(error).__name__}: {error}"
    return None


def _check_embedded(patterns: Sequence[Pattern]) -> None:
    produced: set[str] = set()
    for pattern in patterns:
        for name in pattern.embedded:
            if name not in produced:
                raise WeakError(
                    f"Pattern {pattern.id}: [[[{name}]]] is a type that no pattern with a lower "
                    f"id extracts. {format_suggestion(name, produced)}"
                )
        produced.update(pattern.labels)


def _is_string_list(value: Any) -> bool:
    return isinstance(value, list | tuple) and all(isinstance(item, str) for item in value)


def read_pattern_file(path: Path) -> tuple[list[Any], Any]:
    """Return the unvalidated `[[patterns]]` and `[variables]` of a TOML file."""
    if not path.exists():
        raise MissingRuleFileError(path)
    lines, character_count = [], 0
    for line in read_lines(path):
        lines.append(line)
        if (character_count := character_count + len(line)) > MAX_FILE_CHARACTERS:
            raise WeakError(f"{path} exceeds the limit of {MAX_FILE_CHARACTERS:,} characters.")
    try:
        content = tomllib.loads("".join(lines))
    except (ValueError, RecursionError) as error:
        raise WeakError(
            f"{path}: not a valid TOML pattern file: {error}. Put a regex in single quotes, "
            f"or in three of them if it holds an apostrophe."
        ) from None
    for key in content:
        if key not in _TABLES:
            raise WeakError(
                f"{path}: {key!r} is neither [variables] nor [[patterns]]. "
                f"{format_suggestion(key, _TABLES)}"
            )
    patterns = content.get("patterns", [])
    if not isinstance(patterns, list):
        raise WeakError(f"{path}: `patterns` must be a list. Start each with a line [[patterns]].")
    return patterns, content.get("variables", {})


def read_example(example: str) -> tuple[str, list[tuple[int, int, str]]]:
    """Return the text and the character spans of an example: "We met [Ada Quill](PERSON).".

    Annotations may nest. Brackets without a label are text.
    """
    open_brackets: list[re.Match[str]] = []
    pairs = []
    for bracket in _BRACKET.finditer(example):
        if bracket[0] == "[":
            open_brackets.append(bracket)
        elif open_brackets:
            open_bracket = open_brackets.pop()
            if bracket[1]:
                pairs.append((open_bracket, bracket))
    text, position, offsets = "", 0, {}
    for bracket in sorted((bracket for pair in pairs for bracket in pair), key=re.Match.start):
        text += example[position : bracket.start()]
        offsets[bracket], position = len(text), bracket.end()
    return text + example[position:], sorted((offsets[a], offsets[b], b[1]) for a, b in pairs)
