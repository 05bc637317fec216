"""`weak_spans`, `weak_doc_majority` and `weak_doc_history`: votes derived from another source."""

from spacy.language import Language
from spacy.tokens import Doc

from ...errors import validate_choice
from ...matcher.mentions import PARTS, Mentions
from ...matcher.overlaps import drop_overlaps
from ...matcher.span_filters import SpanEdit
from ...tokens.labels import is_veto
from ...tokens.votes import Vote, read_votes
from .source import SOURCE_DEFAULTS, Source, SpanFilter


@Language.factory("weak_spans", default_config={"label": None, "edit": None, **SOURCE_DEFAULTS})
class SpansSource(Source):
    """Copies the spans of the group `source`. `label` replaces their labels after filtering."""

    def __init__(
        self,
        nlp: Language,
        name: str,
        source: str,
        label: str | None,
        edit: SpanEdit | None,
        exclude: list[str],
        span_filter: SpanFilter | None,
        label_map: dict[str, str | None],
    ) -> None:
        super().__init__(nlp, name, exclude, span_filter, label_map, edit, reads=[source])
        self.label = label

    def find_votes(self, doc: Doc) -> list[Vote]:
        return read_votes(doc, self.reads[0])

    def select_votes(self, doc: Doc, votes: list[Vote]) -> list[Vote]:
        if self.label is None:
            return votes
        return [(start, end, self.label) for start, end, label in votes if not is_veto(label)]


_DOCUMENT_DEFAULTS = {"labels": [], "case_sensitive": True, **SOURCE_DEFAULTS}


class DocumentSource(Source):
    """Propagates the labels of `source` to other mentions in the same Doc."""

    def __init__(
        self,
        nlp: Language,
        name: str,
        source: str,
        labels: list[str],
        case_sensitive: bool,
        exclude: list[str],
        span_filter: SpanFilter | None,
        label_map: dict[str, str | None],
    ) -> None:
        super().__init__(nlp, name, exclude, span_filter, label_map, reads=[source])
        self.selected_labels = frozenset(labels)
        self.case_sensitive = case_sensitive

    def propagate_labels(self, mentions: Mentions) -> list[Vote]:
        raise NotImplementedError

    def find_votes(self, doc: Doc) -> list[Vote]:
        votes = read_votes(doc, self.reads[0])
        return votes and self.propagate_labels(
            Mentions(doc, votes, case_sensitive=self.case_sensitive)
        )

    def select_votes(self, doc: Doc, votes: list[Vote]) -> list[Vote]:
        return drop_overlaps(sorted(votes), doc)


@Language.factory("weak_doc_majority", default_config=_DOCUMENT_DEFAULTS)
class DocMajority(DocumentSource):
    """Votes a phrase's most frequent label on each of its occurrences."""

    def propagate_labels(self, mentions: Mentions) -> list[Vote]:
        return mentions.compute_majority_votes(self.selected_labels)


@Language.factory(
    "weak_doc_history", default_config={"parts": "both", "acronyms": True, **_DOCUMENT_DEFAULTS}
)
class DocHistory(DocumentSource):
    """Votes the label of a name's first full mention on its later mentions."""

    def __init__(
        self,
        nlp: Language,
        name: str,
        source: str,
        labels: list[str],
        parts: str,
        acronyms: bool,
        case_sensitive: bool,
        exclude: list[str],
        span_filter: SpanFilter | None,
        label_map: dict[str, str | None],
    ) -> None:
        super().__init__(nlp, name, source, labels, case_sensitive, exclude, span_filter, label_map)
        validate_choice("parts", parts, PARTS)
        self.parts = parts
        self.acronyms = acronyms

    def propagate_labels(self, mentions: Mentions) -> list[Vote]:
        return mentions.compute_history_votes(self.selected_labels, self.parts, self.acronyms)
