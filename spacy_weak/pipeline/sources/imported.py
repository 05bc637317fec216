"""`weak_imported`: labels made elsewhere (a labelling tool, a language model) as a source."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from spacy.language import Language
from spacy.tokens import Doc

from ...errors import WeakError
from ...matcher.patterns import Aligner
from ...tokens.alignment import to_nonspace_offsets
from ...tokens.doc_utils import hash_text
from ...tokens.gold import read_gold
from ...tokens.labels import MISSING_LABEL, VETO
from ...tokens.votes import Vote, read_votes
from .source import SOURCE_DEFAULTS, Source, SpanFilter
lazy from ...corpus.readers import read_docs


@Language.factory("weak_imported", default_config={"alignment_mode": "expand", **SOURCE_DEFAULTS})
class ImportedSource(Source):
    """Looks up each Doc by its text, ignoring whitespace. It does not apply to any other text."""

    aligner: Aligner
    format_version = 2

    def __init__(
        self,
        nlp: Language,
        name: str,
        alignment_mode: str,
        exclude: list[str],
        span_filter: SpanFilter | None,
        label_map: dict[str, str | None],
    ) -> None:
        super().__init__(nlp, name, exclude, span_filter, label_map)
        self.aligner = Aligner(name, alignment_mode)
        # Offsets skip whitespace, since formats such as CoNLL do not preserve it.
        self.votes: dict[str, list[Vote]] = {}
        self.classes: dict[str, list[str]] = {}  # whole-text votes, by text hash

    def initialize(
        self,
        get_examples: Any = None,
        *,
        nlp: Language | None = None,
        path: str | None = None,
        source: str | None = None,
        format: str | None = None,
        text_key: str = "text",
        label_key: str | None = None,
        encoding: str | None = None,
        offsets: str | None = None,
    ) -> None:
        """Replace the votes by those of the corpus at `path`, if given."""
        if path is not None:
            self.votes, self.classes = {}, {}
            options = {"text_key": text_key, "label_key": label_key, "offsets": offsets}
            docs = read_docs(path, self.nlp, format=format, encoding=encoding, **options)
            self.add_docs(docs, source)

    def add_docs(self, docs: Iterable[Doc], source: str | None = None) -> None:
        """Add each Doc's gold spans and classes or, with `source`, that source's votes."""
        for doc in docs:
            annotation = (
                _read_gold_labels(doc) if source is None else _read_source_labels(doc, source)
            )
            if annotation is None:
                continue
            key, (spans, classes) = hash_text(doc), annotation
            votes = to_nonspace_offsets(doc, spans)
            self.votes[key] = sorted({*self.votes.get(key, ()), *votes})
            if classes:
                self.classes[key] = sorted({*self.classes.get(key, ()), *classes})
        if not self.votes:
            expected = "labels" if source is None else f"votes of {source!r}"
            raise WeakError(f"The documents given to {self.name!r} have no {expected}.")

    def find_batch_votes(self, docs: Sequence[Doc]) -> Iterator[list[Vote] | None]:
        if not self.votes:
            raise WeakError(
                f"{self.name!r} has no votes. Call its `add_docs`, or set `path` under "
                f"[initialize.components.{self.name}]."
            )
        for doc in docs:
            votes = self.votes.get(key := hash_text(doc))
            if votes:
                offsets = [i for i, character in enumerate(doc.text) if not character.isspace()]
                votes = self.aligner(
                    doc, [(offsets[a], offsets[b - 1] + 1, x) for a, b, x in votes if a < b]
                )
            class_votes = [(0, len(doc), label) for label in self.classes.get(key, ()) if len(doc)]
            yield None if votes is None else votes + class_votes

    def get_data(self) -> dict[str, Any]:
        return {"votes": self.votes, "classes": self.classes}

    def set_data(self, data: dict[str, Any]) -> None:
        self.votes = {key: [tuple(v) for v in votes] for key, votes in data["votes"].items()}
        self.classes = data["classes"]

    def migrate_data(self, data: dict[str, Any], version: int) -> None:
        data["classes"] = {}


def _read_gold_labels(doc: Doc) -> tuple[list[Vote], list[str]] | None:
    """Return span votes and classes. Negative classes become vetoes if no class is positive."""
    if not (gold := read_gold(doc)):
        return None
    classes = gold.get_positive_classes()
    spans = [span for span in gold.to_votes(len(doc)) if span[2] != MISSING_LABEL]
    return spans, classes or [VETO + label for label in gold.cats]


def _read_source_labels(doc: Doc, source: str) -> tuple[list[Vote], list[str]] | None:
    if source not in doc.spans:
        return None
    votes = [vote for vote in read_votes(doc, source) if vote[2] != MISSING_LABEL]
    whole = (0, len(doc))
    return [x for x in votes if x[:2] != whole], [x[2] for x in votes if x[:2] == whole]
