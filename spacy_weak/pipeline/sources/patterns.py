"""`weak_regex` and `weak_matcher`: patterns on the text, and on tokens and their tree."""

from collections.abc import Iterable
from typing import Any

from spacy.language import Language
from spacy.tokens import Doc

from ...matcher.entries import Entry, parse_entries
from ...matcher.patterns import Regexes, TokenPatterns
from ...matcher.span_filters import SpanEdit
from ...tokens.votes import Vote
from .matching import MATCH_DEFAULTS, MatchSource
from .source import SpanFilter


class PatternSource(MatchSource):
    """A source whose entries are compiled in `patterns`."""

    add_method_name = "add_patterns"
    patterns: Regexes | TokenPatterns

    def __len__(self) -> int:
        return len(self.patterns)

    def add_patterns(self, patterns: Any, label: str | None = None) -> None:
        """Add `{label: [pattern, ...]}`, or a list of records with `label` and `pattern`."""
        self.add(parse_entries(patterns, label, "The patterns"))

    def add(self, entries: Iterable[Entry]) -> None:
        self.patterns.add(entries)

    def find_votes(self, doc: Doc) -> list[Vote]:
        return self.patterns.find(doc)

    def get_data(self) -> dict[str, Any]:
        return {"patterns": self.patterns.to_records()}

    def set_data(self, data: dict[str, Any]) -> None:
        self.clear()
        self.add_patterns(data["patterns"])


@Language.factory("weak_matcher", default_config=MATCH_DEFAULTS)
class MatcherSource(PatternSource):
    """Votes on the matches of `Matcher` and `DependencyMatcher` patterns."""

    def clear(self) -> None:
        self.patterns = TokenPatterns(self.name, self.nlp.vocab)


@Language.factory(
    "weak_regex",
    default_config={"case_sensitive": True, "alignment_mode": "expand", **MATCH_DEFAULTS},
)
class RegexSource(PatternSource):
    """Votes on the matches of regular expressions in the text."""

    patterns: Regexes
    has_regex_entries = True

    def __init__(
        self,
        nlp: Language,
        name: str,
        case_sensitive: bool,
        alignment_mode: str,
        extent: str,
        overlaps: bool,
        edit: SpanEdit | None,
        exclude: list[str],
        span_filter: SpanFilter | None,
        label_map: dict[str, str | None],
    ) -> None:
        self.patterns = Regexes(name, case_sensitive=case_sensitive, alignment_mode=alignment_mode)
        self.aligner = self.patterns.aligner
        super().__init__(nlp, name, extent, overlaps, edit, exclude, span_filter, label_map)

    def clear(self) -> None:
        self.patterns.patterns.clear()
