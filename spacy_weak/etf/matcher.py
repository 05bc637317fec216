"""Runs ETF patterns on a Doc, in order of id and with a timeout."""

import re
import warnings
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import groupby, takewhile
from operator import attrgetter
from pathlib import Path
from time import process_time
from typing import Any, NamedTuple

import regex
from spacy.tokens import Doc

from ..errors import WeakError, describe_doc, validate_choice
from ..tokens.votes import Vote
from ..tokens.whitespace import is_blank, strip_format_characters
from .patterns import SELECT, Pattern, Variables, read_pattern_file, read_patterns, read_variables
from .prefilter import Prefilter, fold_case
from .render import Renderer, View, check_parsed, escape_text, normalize_relations
from .tags import RELATIONS

TOKENS_PER_TIMEOUT = 10_000
_BY_ID = attrgetter("id")


type Phrase = tuple[str, ...]
type RegexParts = tuple[str, ...]  # to be concatenated
_MAX_TRIE_DEPTH = 30


class Match(NamedTuple):
    """The mentions of one match of a main regex."""

    pattern: int
    mentions: list[Vote]
    textless_labels: list[str]  # the labels of groups that matched no word


class OuterMatch(NamedTuple):
    """The tokens that an outer regex selected."""

    pattern: int
    start: int
    end: int


class Matcher:
    """A set of patterns. `timeout` is in CPU seconds, per pattern and per 10,000 tokens."""

    def __init__(
        self,
        name: str = "etf",
        *,
        relations: Iterable[str] = RELATIONS,
        timeout: float = 2.0,
        on_timeout: str = "error",
    ) -> None:
        validate_choice("on_timeout", on_timeout, ("error", "warn"))
        if not 0 < timeout <= 86_400:
            raise WeakError(f"{name!r}: `timeout` must be in (0, 86400] seconds; got {timeout!r}.")
        self.name = name
        self.relations = normalize_relations(relations)
        self.timeout = timeout
        self.on_timeout = on_timeout
        self.clear()

    def clear(self) -> None:
        self._set_patterns([], {})

    def add(self, patterns: Iterable[Mapping[str, Any]], variables: Variables) -> None:
        """Add all of `patterns`, or none if one is invalid."""
        merged = self.variables | read_variables(variables)
        self._set_patterns(read_patterns(patterns, merged, self.patterns), merged)

    def add_file(self, path: Path) -> None:
        """Add the patterns and variables of a TOML file."""
        patterns, variables = read_pattern_file(path)
        try:
            self.add(patterns, variables)
        except WeakError as error:
            raise WeakError(f"{path}: {error}") from None

    def _set_patterns(self, patterns: list[Pattern], variables: dict[str, str]) -> None:
        self.patterns, self.variables = patterns, variables
        sources = "\n".join(s for p in patterns if p.on == "etf" for s in p.sources)
        self.needs_parse = bool(sources)
        self.needs_pos = re.search(r"(?i)D(?:[NV]|\[[NV]+\])P_", sources) is not None
        self.needs_gazetteers = re.search(r"(?i)(?<![a-z])GAZ_", sources) is not None
        self.__dict__.pop("prefilter", None)

    @cached_property
    def prefilter(self) -> Prefilter:
        return Prefilter(self.patterns)

    def __call__(
        self,
        doc: Doc,
        gazetteers: Sequence[str] = (),
        outer_matches: list[OuterMatch] | None = None,
    ) -> list[Match]:
        """Return the matches by pattern id and offset, and append to `outer_matches` if given."""
        if self.needs_parse:
            check_parsed(doc, repr(self.name))
        if self.needs_pos and not doc.has_annotation("POS"):
            warnings.warn(
                f"{self.name!r} looks for DNP_ or DVP_ tags, but a document has no `pos_` to "
                f"make them from. Keep the tagger and attribute_ruler, or the morphologizer.",
                stacklevel=2,
            )
        renderer = Renderer(doc, self.relations, gazetteers)
        if outer_matches is None:
            sentences = self.prefilter(renderer)
        else:  # the prefilter would skip outer matches in which the main regex cannot match
            sentences = {
                pattern: renderer.list_sentences(pattern.scope) for pattern in self.patterns
            }
        matches: list[Match] = []
        for pattern in sorted(sentences, key=_BY_ID):
            render = renderer.render_etf if pattern.on == "etf" else renderer.render_plain
            views = [view for view in map(render, sentences[pattern]) if view.words]
            matches += self._run_pattern(pattern, views, doc, matches, outer_matches)
        return matches

    def _run_pattern(
        self,
        pattern: Pattern,
        views: list[View],
        doc: Doc,
        earlier_matches: list[Match],
        outer_matches: list[OuterMatch] | None,
    ) -> list[Match]:
        embedded = {
            label: EmbeddedPhrases(doc, earlier_matches, label) for label in pattern.embedded
        }
        limit = remaining_seconds = self.timeout * (1 + (len(doc) - 1) // TOKENS_PER_TIMEOUT)
        matches: list[Match] = []
        for view in views:
            regexes = pattern.regexes
            if embedded:
                regexes = pattern.compile_regexes(
                    {
                        label: phrases.build_regex(view, pattern.on, pattern.case_sensitive)
                        for label, phrases in embedded.items()
                    }
                )
            deadline = process_time() + remaining_seconds
            try:
                matches += _search_view(pattern, regexes, view, deadline, outer_matches)
            except (TimeoutError, MemoryError) as error:
                resource = "memory" if isinstance(error, MemoryError) else f"time ({limit:g} s)"
                self._report_timeout(pattern, doc, view, resource)
                return []
            remaining_seconds = deadline - process_time()
        return matches

    def _report_timeout(self, pattern: Pattern, doc: Doc, view: View, resource: str) -> None:
        location = describe_doc(doc)
        if pattern.scope == "sentence":
            location += f", in the sentence that starts at token {view.tokens[0]}"
        message = (
            f"Pattern {pattern.id} of {self.name!r} ran out of {resource} on {location}. "
            f"Look for repeats that can match the same text, or raise `timeout`."
        )
        if self.on_timeout == "error":
            raise WeakError(message) from None
        warnings.warn(f"{message} The pattern is skipped on this document.", stacklevel=2)


def _search_view(
    pattern: Pattern,
    regexes: list[regex.Pattern],
    view: View,
    deadline: float,
    outer_matches: list[OuterMatch] | None,
) -> list[Match]:
    slices = [(0, len(view.text))]
    if pattern.outer is not None:
        outer = _find_matches(regexes[1], view.text, deadline)
        slices = [bounds for match in outer for bounds in match.spans(SELECT)]
        if outer_matches is not None:
            selected = filter(None, (view.to_tokens(*bounds) for bounds in slices))
            outer_matches += [OuterMatch(pattern.id, *tokens) for tokens in selected]
    matches = []
    for offset, stop in slices:
        for match in _find_matches(regexes[0], view.text[offset:stop], deadline):
            mentions, textless = set(), []
            for label in pattern.labels:
                for start, end in match.spans(label):
                    if tokens := view.to_tokens(offset + start, offset + end):
                        mentions.add((*tokens, label))
                    else:
                        textless.append(label)
            if mentions or textless:
                matches.append(Match(pattern.id, sorted(mentions), textless))
    return matches


def _find_matches(compiled: regex.Pattern, text: str, deadline: float) -> list[regex.Match]:
    remaining_seconds = deadline - process_time()
    if remaining_seconds <= 0:  # `regex` would apply no timeout
        raise TimeoutError
    return list(compiled.finditer(text, timeout=remaining_seconds))


class EmbeddedPhrases:
    """The phrases that `[[[TYPE]]]` matches: those extracted for TYPE from one Doc."""

    def __init__(self, doc: Doc, matches: Iterable[Match], label: str) -> None:
        self.by_key: dict[Phrase, set[Phrase]] = {}
        self.lengths: dict[str, set[int]] = {}
        spans = {(a, b) for match in matches for a, b, name in match.mentions if name == label}
        for start, end in spans:
            words = [token.text for token in doc[start:end]]
            phrase = tuple(strip_format_characters(word) for word in words if not is_blank(word))
            key = _fold_words(phrase)
            self.by_key.setdefault(key, set()).add(phrase)
            self.lengths.setdefault(key[0], set()).add(len(key))

    def build_regex(self, view: View, on: str, case_sensitive: bool) -> str:
        """Return a regex for only the phrases in `view`, so that its size is linear in the text."""
        words = _fold_words(view.words) if self.by_key else ()
        present = {
            phrase
            for start, word in enumerate(words)
            for length in self.lengths.get(word, ())
            for phrase in self.by_key.get(words[start : start + length], ())
        }
        if not present:
            return "(?:(?!))"
        if on == "plain":
            parts = {
                _split_phrase(phrase, case_sensitive, (r"[\s\p{Cf}]*",))[:-1] for phrase in present
            }
            return rf"(?:(?:(?<!\w)|(?!\w)){_build_trie_regex(sorted(parts))}(?:(?!\w)|(?<!\w)))"
        separator = ("[ ]", "(?:<[^>]*>)+")
        parts = {
            _split_phrase(map(escape_text, phrase), case_sensitive, separator)[:-1]
            for phrase in present
        }
        return f"(?:(?<=>){_build_trie_regex(sorted(parts))})"


def _fold_words(words: Sequence[str]) -> Phrase:
    return tuple(fold_case(escape_text(word)) for word in words)


def _split_phrase(words: Iterable[str], case_sensitive: bool, separator: RegexParts) -> RegexParts:
    """Return a regex for each character, with `separator` after each word."""
    parts: list[str] = []
    for word in words:
        for char in word:
            lower = char if case_sensitive else char.lower()
            parts.append(regex.escape(lower if len(lower) == 1 else char))
        parts += separator
    return tuple(parts)


def _build_trie_regex(options: list[RegexParts], depth: int = 0) -> str:
    """Return a regex for the longest matching one of the sorted `options`.

    Common prefixes are factored out, or the engine would try every option at every token.
    """
    if len(options) == 1 or depth == _MAX_TRIE_DEPTH:
        return f"(?:{'|'.join(map(''.join, sorted(options, key=len, reverse=True)))})"
    # The common prefix of sorted options is that of the first and the last.
    pairs = zip(options[0], options[-1], strict=False)
    prefix = [part for part, _ in takewhile(lambda pair: pair[0] == pair[1], pairs)]
    suffixes = [option[len(prefix) :] for option in options]
    branches = [
        _build_trie_regex(list(group), depth + 1)
        for _, group in groupby(suffixes, lambda suffix: suffix[:1])
    ]
    return f"{''.join(prefix)}(?:{'|'.join(reversed(branches))})"  # the empty suffix comes last
