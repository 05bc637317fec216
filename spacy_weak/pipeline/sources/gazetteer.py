"""`weak_gazetteer` and `weak_lexicon`: lists of phrases, with labels or weights, as sources."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import repeat
from pathlib import Path
from typing import Any

from spacy.language import Language
from spacy.tokens import Doc

from ...matcher.entries import (
    Column,
    Entry,
    Paths,
    get_entry_text,
    parse_entries,
)
from ...matcher.lexicon import (
    LexiconMatch,
    LexiconScorer,
    WeightedLabel,
    parse_weights,
    read_weights,
)
from ...matcher.overlaps import drop_overlaps
from ...matcher.patterns import TokenPatterns, is_token_pattern
from ...matcher.phrases import PhraseIndex
from ...matcher.span_filters import SpanEdit
from ...tokens.votes import Vote
from ...tokens.whitespace import get_word_index
from .matching import MATCH_DEFAULTS, EntrySource, MatchSource
from .source import SOURCE_DEFAULTS, SpanFilter


@Language.factory(
    "weak_gazetteer", default_config={"case_sensitive": True, "lemmas": False, **MATCH_DEFAULTS}
)
class Gazetteer(MatchSource):
    """Votes on every occurrence of its entries."""

    format_version = 2

    def __init__(
        self,
        nlp: Language,
        name: str,
        case_sensitive: bool,
        lemmas: bool,
        extent: str,
        overlaps: bool,
        edit: SpanEdit | None,
        exclude: list[str],
        span_filter: SpanFilter | None,
        label_map: dict[str, str | None],
    ) -> None:
        self.case_sensitive = case_sensitive
        self.lemmas = lemmas
        super().__init__(nlp, name, extent, overlaps, edit, exclude, span_filter, label_map)

    def clear(self) -> None:
        self.phrases = PhraseIndex[str](
            self.nlp, case_sensitive=self.case_sensitive, lemmas=self.lemmas
        )
        self.patterns = TokenPatterns(self.name, self.nlp.vocab)

    def __len__(self) -> int:
        return len(self.phrases) + len(self.patterns)

    def add_entries(self, entries: Any, label: str | None = None) -> None:
        """Add `{label: [entry, ...]}`, where an entry is a string or a sequence of tokens."""
        self.add(parse_entries(entries, label))

    def add(self, entries: Iterable[Entry]) -> None:
        patterns = []

        def iter_phrases() -> Iterator[tuple[str, str]]:
            for entry in entries:
                if is_token_pattern(entry.value):  # from an entity_ruler file
                    patterns.append(entry)
                else:
                    yield get_entry_text(entry), entry.label

        self.phrases.add(iter_phrases())
        self.patterns.add(patterns)

    def find_batch_votes(self, docs: Sequence[Doc]) -> Iterator[list[Vote]]:
        phrase_votes = self.phrases.search(docs)
        if not self.patterns.entries:
            return phrase_votes
        return (
            votes + self.patterns.find(doc) for doc, votes in zip(docs, phrase_votes, strict=True)
        )

    def get_data(self) -> dict[str, Any]:
        return {"phrases": self.phrases.get_data(), "patterns": self.patterns.to_records()}

    def set_data(self, data: dict[str, Any]) -> None:
        self.clear()
        self.phrases.set_data(data["phrases"])
        self.patterns.add(parse_entries(data["patterns"]))

    def migrate_data(self, data: dict[str, Any], version: int) -> None:
        PhraseIndex.migrate_data(data["phrases"])


@Language.factory(
    "weak_lexicon",
    default_config={
        "positive": "POSITIVE",
        "negative": "NEGATIVE",
        "neutral": None,
        "margin": 0.0,
        "center": 0.0,
        "min_weight": 0.0,
        "after": [],
        "negators": [],
        "negation_window": 3,
        "case_sensitive": False,
        "lemmas": False,
        **SOURCE_DEFAULTS,
    },
)
class Lexicon(EntrySource):
    """Votes on the whole text for the label whose matches have the highest total weight."""

    format_version = 2

    def __init__(
        self,
        nlp: Language,
        name: str,
        positive: str,
        negative: str,
        neutral: str | None,
        margin: float,
        center: float,
        min_weight: float,
        after: list[str],
        negators: list[str],
        negation_window: int,
        case_sensitive: bool,
        lemmas: bool,
        exclude: list[str],
        span_filter: SpanFilter | None,
        label_map: dict[str, str | None],
    ) -> None:
        super().__init__(nlp, name, exclude, span_filter, label_map)
        self.scorer = LexiconScorer(
            positive, negative, neutral, margin, center, min_weight, negation_window
        )
        self.phrases = PhraseIndex[WeightedLabel](nlp, case_sensitive=case_sensitive, lemmas=lemmas)
        self.after = list(after)
        self.negators = list(negators)

    def __len__(self) -> int:
        return len(self.phrases)

    def clear(self) -> None:
        self.phrases.clear()

    def initialize(
        self,
        get_examples: Any = None,
        *,
        nlp: Language | None = None,
        path: Paths = None,
        label: str | None = None,
        column: Column = None,
        label_column: Column = None,
        weight_column: Column = None,
        entries: Any = None,
    ) -> None:
        """Replace the entries by those of the files at `path` and of `entries`, if given."""
        self._replace_entries(
            path,
            label,
            entries,
            column=column,
            label_column=label_column,
            weight_column=weight_column,
        )

    def add_entries(self, entries: Any, label: str | None = None) -> None:
        """Add `{word: weight}`, `{label: [word, ...]}` or `{label: {word: weight}}`."""
        self.add(parse_weights(entries, label, "The entries"))

    def _read_entries(
        self,
        path: Path,
        label: str | None,
        column: Column = None,
        label_column: Column = None,
        weight_column: Column = None,
    ) -> Iterable[Entry]:
        return read_weights(path, label, column, label_column, weight_column)

    def _parse_entries(self, entries: Any, label: str | None, location: str) -> Iterable[Entry]:
        return parse_weights(entries, label, location)

    def add(self, entries: Iterable[Entry]) -> None:
        self.phrases.add((get_entry_text(entry), (entry.label, entry.weight)) for entry in entries)

    @cached_property
    def _markers(self) -> PhraseIndex[str]:
        """The words of `after` and `negators`. Built lazily, after the tokenizer is loaded."""
        index = PhraseIndex[str](self.nlp, case_sensitive=False, endings=True)
        index.add((word, "after") for word in self.after)
        index.add((word, "negator") for word in self.negators)
        return index

    def find_batch_votes(self, docs: Sequence[Doc]) -> Iterator[list[Vote]]:
        markers = self._markers.search(docs) if self.after or self.negators else repeat([])
        return map(self._compute_votes, docs, self.phrases.search(docs), markers, strict=False)

    def _compute_votes(self, doc: Doc, hits: list[LexiconMatch], markers: list[Vote]) -> list[Vote]:
        start = max((end for _, end, role in markers if role == "after"), default=0)
        if not len(doc) or (self.after and not start):
            return []
        hits = drop_overlaps([hit for hit in hits if hit[0] >= start], doc)
        negators = [end - 1 for _, end, role in markers if role == "negator" and end > start]
        if hits and negators:  # `negation_window` counts words
            words = get_word_index(doc)
            hits, negators = words.to_word_spans(hits), list(map(words.to_word_offset, negators))
        label = self.scorer(hits, sorted(negators))
        return [(0, len(doc), label)] if label else []

    def get_data(self) -> dict[str, Any]:
        return self.phrases.get_data()

    def set_data(self, data: dict[str, Any]) -> None:
        self.phrases.set_data({**data, "tags": list(map(tuple, data["tags"]))})

    def migrate_data(self, data: dict[str, Any], version: int) -> None:
        PhraseIndex.migrate_data(data)
