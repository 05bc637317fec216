"""Regular expressions and spaCy's token and dependency patterns, with their labels."""

import warnings
from collections.abc import Iterable, Mapping
from copy import deepcopy
from typing import Any

from spacy.matcher import DependencyMatcher, Matcher
from spacy.tokens import Doc, Span
from spacy.vocab import Vocab
lazy import regex

from ..errors import WeakError, describe_doc, validate_choice
from ..tokens.doc_utils import BASE_MODEL_HINT, get_text, require_annotation
from ..tokens.votes import Vote
from ..util.regex_limits import compile_regex
from .entries import Entry
from .pattern_limits import (
    DependencyLimit,
    RepeatLimit,
    TokenMask,
    compare_text,
    remaining_seconds,
    rewrite_regexes,
)

ALIGNMENT_MODES = ("expand", "contract", "strict")
SELECT = "select"
TIMEOUT_SECONDS = 10.0  # for regexes, on one document
NESTED_REPEAT_HINT = "Look for a repeat inside a repeat, such as (a+)+."
_MAX_SHORT_TEXT_LENGTH = 200  # characters


def _make_timeout_error(source: str, rule: str, timeout: float, doc: Doc) -> WeakError:
    return WeakError(
        f"The regex '{source}' of {rule} timed out after {timeout:g} seconds on "
        f"{describe_doc(doc)}. {NESTED_REPEAT_HINT}"
    )


class Aligner:
    """Turns character offsets into votes. `misaligned` counts those that cut a token."""

    def __init__(self, name: str, mode: str) -> None:
        validate_choice("alignment_mode", mode, ALIGNMENT_MODES)
        self.name = name
        self.mode = mode
        self.misaligned = 0

    def __call__(self, doc: Doc, matches: Iterable[tuple[int, int, str]]) -> list[Vote]:
        text = get_text(doc)
        votes = []
        for start, end, label in matches:
            matched = text[start:end]
            if inner := matched.strip():
                start += matched.index(inner)
                span = doc.char_span(start, start + len(inner)) or self._align_partial_token(
                    doc, start, inner
                )
                if span:
                    votes.append((span.start, span.end, label))
        return votes

    def _align_partial_token(self, doc: Doc, start: int, text: str) -> Span | None:
        self.misaligned += 1
        if self.misaligned == 1:
            warnings.warn(
                f"{text!r}, found by {self.name!r}, cuts a token in {describe_doc(doc)}. "
                f"Such spans follow alignment_mode={self.mode!r}; the source's `misaligned` "
                "counts them.",
                stacklevel=2,
            )
        return doc.char_span(start, start + len(text), alignment_mode=self.mode)


class Regexes:
    """Finds regexes in a Doc's text. A group named `select` narrows a match."""

    def __init__(self, name: str, *, case_sensitive: bool, alignment_mode: str) -> None:
        self.name = name
        self.case_sensitive = case_sensitive
        self.aligner = Aligner(name, alignment_mode)
        self.timeout = TIMEOUT_SECONDS
        self.patterns: list[tuple[Any, int, str]] = []

    def __len__(self) -> int:
        return len(self.patterns)

    def add(self, entries: Iterable[Entry]) -> None:
        self.patterns += [self._compile_entry(entry) for entry in entries]

    def to_records(self) -> list[dict[str, Any]]:
        return [
            {"label": label, "pattern": compiled.pattern} for compiled, _, label in self.patterns
        ]

    def _compile_entry(self, entry: Entry) -> tuple[Any, int, str]:
        flags = 0 if self.case_sensitive else regex.IGNORECASE
        compiled = compile_regex(entry.value, entry.location, flags)
        if "\b" in entry.value:
            raise WeakError(
                f"{entry.location}: {entry.value!r} holds a backspace. For a word boundary, write "
                f"\\\\b in JSON, and use a raw string in Python."
            )
        return compiled, compiled.groupindex.get(SELECT, 0), entry.label

    def find(self, doc: Doc) -> list[Vote]:
        text = get_text(doc)
        matches, is_long = [], len(text) > _MAX_SHORT_TEXT_LENGTH
        for pattern, group, label in self.patterns:
            try:
                # Most short texts have no match, and an iterator costs more than one search.
                if is_long or pattern.search(text, concurrent=False, timeout=self.timeout):
                    for match in pattern.finditer(text, concurrent=False, timeout=self.timeout):
                        matches.append((match.start(group), match.end(group), label))
            except TimeoutError:
                rule = repr(self.name)
                raise _make_timeout_error(pattern.pattern, rule, self.timeout, doc) from None
        return self.aligner(doc, matches) if matches else []


def is_token_pattern(value: Any) -> bool:
    if not isinstance(value, (list, tuple)) or not value:
        return False
    return not isinstance(value[0], str) and isinstance(value[0], Mapping)  # the ABC test is slow


class TokenPatterns:
    """Patterns for spaCy's `Matcher` and `DependencyMatcher`, distinguished by `RIGHT_ID`."""

    def __init__(self, name: str, vocab: Vocab) -> None:
        self.name = name
        self.vocab = vocab
        self.entries: list[Entry] = []
        self.matcher = Matcher(vocab, validate=True, fuzzy_compare=compare_text)
        self.dependency_matcher = DependencyMatcher(vocab, validate=True)
        self._nodes: dict[int, tuple[str, list[int]]] = {}
        self._limits: list[tuple[RepeatLimit, Entry]] = []
        self._dependency_limits: list[tuple[DependencyLimit, Entry]] = []
        self._masks: dict[str, TokenMask] = {}
        self.timeout = TIMEOUT_SECONDS

    def __len__(self) -> int:
        return len(self.entries)

    def __reduce__(self) -> tuple[Any, ...]:
        # A pickled DependencyMatcher loses state.
        return type(self), (self.name, self.vocab), self.entries

    def __setstate__(self, entries: list[Entry]) -> None:
        self.add(entries)

    def add(self, entries: Iterable[Entry]) -> None:
        for entry in entries:
            if not is_token_pattern(entry.value):
                raise WeakError(
                    f'{entry.location}: expected a list of tokens such as [{{"LOWER": "oslo"}}], '
                    f"not {entry.value!r}. Plain phrases go in a weak_gazetteer."
                )
            try:
                self._add_entry(entry)
            except Exception as error:
                raise WeakError(f"{entry.location}: not a valid pattern. {error}") from None
            self.entries.append(entry)

    def to_records(self) -> list[dict[str, Any]]:
        return [{"label": entry.label, "pattern": entry.value} for entry in self.entries]

    def _add_entry(self, entry: Entry) -> None:
        pattern, label, location = (
            deepcopy(list(entry.value)),
            entry.label,
            f"label {entry.label!r}",
        )
        if not any("RIGHT_ID" in node for node in pattern):
            pattern = [rewrite_regexes(token, location) for token in pattern]
            limit = RepeatLimit(pattern)
            self.matcher.add(label, [pattern])
            if limit.is_variable:
                self._limits.append((limit, entry))
                self._masks |= {key: TokenMask(self.vocab, key) for _, key in limit.steps}
            return
        for node in pattern:
            attributes = node["RIGHT_ATTRS"]
            node["RIGHT_ATTRS"] = rewrite_regexes(attributes, location, has_fuzzy_compare=False)
        key = f"{label}:{len(self.entries)}"
        self.dependency_matcher.add(key, [pattern])
        dependency_limit = DependencyLimit(pattern)
        self._dependency_limits.append((dependency_limit, entry))
        self._masks |= {x: TokenMask(self.vocab, x) for x in dependency_limit.mask_keys}
        selected = [i for i, node in enumerate(pattern) if node["RIGHT_ID"].startswith(SELECT)]
        self._nodes[self.vocab.strings[key]] = (label, selected or list(range(len(pattern))))

    def find(self, doc: Doc) -> list[Vote]:
        votes = []
        remaining_seconds.set(self.timeout)
        try:
            if self._nodes and len(doc):
                require_annotation(doc, "DEP", "A dependency pattern")
            if self._masks and len(doc):
                self._check_limits(doc)
            if len(self.matcher) and len(doc):
                strings = self.vocab.strings
                votes += [(a, b, strings[key]) for key, a, b in self.matcher(doc) if a < b]
            if self._nodes and len(doc):
                for key, tokens in self.dependency_matcher(doc):
                    label, nodes = self._nodes[key]
                    indices = [tokens[node] for node in nodes]
                    votes.append((min(indices), max(indices) + 1, label))
        except TimeoutError as error:
            source, location = error.args
            rule = f"{self.name!r} ({location})"
            raise _make_timeout_error(source, rule, self.timeout, doc) from None
        except (ValueError, AttributeError, TypeError) as error:  # the last two from extensions
            hint = f" {BASE_MODEL_HINT}" if "[E155]" in str(error) else ""  # a missing attribute
            message = f"{self.name!r} can't match on {describe_doc(doc)}: {error}{hint}"
            raise WeakError(message) from None
        return votes

    def _check_limits(self, doc: Doc) -> None:
        masks: dict[tuple[str, int], bytes] = {}

        def get_mask(key: str, stride: int) -> bytes:
            if (key, stride) not in masks:
                masks[key, stride] = self._masks[key](doc, stride)
            return masks[key, stride]

        token_count = len(doc)
        for limit, entry in self._limits:
            if token_count > limit.max_safe_length and limit.is_exceeded(token_count, get_mask):
                raise WeakError(
                    f"the pattern {entry.value} ({entry.location}) has too many ways to match "
                    f"{token_count:,} tokens. Restrict or remove its repeated tokens (OP); "
                    f"to vote on a whole sentence or document, set `extent`."
                )
        for tree_limit, entry in self._dependency_limits:
            if token_count > tree_limit.max_safe_length and tree_limit.is_exceeded(doc, get_mask):
                raise WeakError(
                    f"the dependency pattern {entry.value} ({entry.location}) has too many "
                    f"combinations of tokens to test. Restrict its nodes' RIGHT_ATTRS, for "
                    f"example with DEP or POS, or use fewer nodes."
                )
