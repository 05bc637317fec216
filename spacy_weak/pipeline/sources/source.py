"""The base class of sources: order validation, edits, relabelling, exclusion and filtering."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from operator import lt
from typing import Any, Self

from spacy.language import Language
from spacy.tokens import Doc, Span

from ...errors import WeakError, describe_doc, format_suggestion
from ...matcher.span_filters import SpanEdit, apply_edit, apply_filter
from ...tokens.labels import is_veto
from ...tokens.votes import Vote, read_votes, write_votes
from ...util.intervals import expand_intervals
from ..component import Component
lazy from ...matcher.patterns import Aligner

SpanFilter = Callable[[Span], bool]
LabelMap = Mapping[str, str | None]

# The settings that every source's factory passes to `Source`.
SOURCE_DEFAULTS: dict[str, Any] = {"exclude": [], "span_filter": None, "label_map": {}}


class Source(Component):
    """A component that writes votes to `doc.spans[name]`.

    Subclasses implement `find_votes` or, to process a batch at once, `find_batch_votes`. The votes
    then pass through `edit`, `label_map`, `exclude`, `span_filter` and `select_votes`, in that
    order. `reads` lists the span groups that the source takes as input.
    """

    aligner: Aligner | None = None  # of a source that finds character offsets
    has_rule_file = False  # whether it was initialized from a `path`, so that it may have no rules

    def __init__(
        self,
        nlp: Language,
        name: str,
        exclude: Iterable[str] = (),
        span_filter: SpanFilter | None = None,
        label_map: LabelMap | None = None,
        edit: SpanEdit | None = None,
        reads: Iterable[str] = (),
    ) -> None:
        super().__init__(nlp, name)
        self.reads = list(reads)
        self.exclude = list(exclude)
        self.span_filter = span_filter
        self.label_map = dict(label_map or {})
        self.edit = edit
        self._is_validated = False

    @property
    def depends_on(self) -> list[str]:
        """The sources that this one is correlated with, although it does not read them."""
        return []

    @property
    def misaligned(self) -> int:
        return self.aligner.misaligned if self.aligner else 0

    def list_input_groups(self) -> list[str]:
        return [*self.reads, *self.exclude]

    def find_votes(self, doc: Doc) -> Iterable[Vote]:
        raise NotImplementedError

    def find_batch_votes(self, docs: Sequence[Doc]) -> Iterator[Iterable[Vote] | None]:
        """Yield each Doc's votes, or None if the source does not apply to that Doc."""
        return map(self.find_votes, docs)

    def select_votes(self, doc: Doc, votes: list[Vote]) -> list[Vote]:
        """Return the final votes, given those that remain after exclusion and filtering."""
        return votes

    def validate_setup(self) -> None:
        """Raise WeakError if the source cannot run. Called until it has passed once."""
        if self.reads or self.exclude:
            self._validate_order()

    def annotate(self, docs: Sequence[Doc]) -> None:
        if not self._is_validated:
            self.validate_setup()
            self._is_validated = True
        if self.reads or self.exclude:
            docs = [doc for doc in docs if self._has_input(doc)]
        for doc_index, raw_votes in enumerate(self.find_batch_votes(docs)):
            doc = docs[doc_index]
            if raw_votes is None:
                doc.spans.pop(self.name, None)
                continue
            if votes := [*raw_votes]:
                votes = self.select_votes(doc, self._refine_votes(doc, votes))
            if len(votes) > 1 and not all(map(lt, votes, votes[1:], strict=False)):
                votes = sorted({*votes})
            write_votes(doc, self.name, votes, self.reads)

    def from_bytes(self, saved: bytes, *, exclude: Iterable[str] = ()) -> Self:
        settings = self.nlp.config["initialize"]["components"].get(self.name, {})
        self.has_rule_file = bool(settings.get("path"))
        return super().from_bytes(saved, exclude=exclude)

    def _has_input(self, doc: Doc) -> bool:
        """Return False, and remove stale votes, if a source in `reads` was not applied to `doc`."""
        missing = [x for x in (*self.reads, *self.exclude) if x not in doc.spans.data]
        for other in missing:
            if not isinstance(dict(self.nlp.components).get(other), Source):
                raise WeakError(
                    f"{self.name!r} reads {other!r}, but {describe_doc(doc)} has no span group "
                    f"of that name. {format_suggestion(other, doc.spans)}"
                )
        if missing and not set(missing).isdisjoint(self.reads):
            doc.spans.pop(self.name, None)
            return False
        return True

    def _refine_votes(self, doc: Doc, votes: list[Vote]) -> list[Vote]:
        if self.edit is not None:
            votes = apply_edit(doc, votes, self.edit, self.name)
        if self.label_map:
            votes = [(a, b, new) for a, b, old in votes if (new := self.label_map.get(old, old))]
        if self.exclude:
            other_votes = (vote for source in self.exclude for vote in read_votes(doc, source))
            excluded = expand_intervals(vote for vote in other_votes if not is_veto(vote[2]))
            votes = [vote for vote in votes if excluded.isdisjoint(range(vote[0], vote[1]))]
        if self.span_filter is not None:
            votes = apply_filter(doc, votes, self.span_filter, self.name)
        return votes

    def _validate_order(self) -> None:
        inputs = {
            name: [*pipe.reads, *pipe.exclude]
            for name, pipe in self.nlp.components
            if isinstance(pipe, Source)
        }
        try:
            TopologicalSorter(inputs).prepare()
        except CycleError as error:
            cycle = " -> ".join(reversed(error.args[1]))
            raise WeakError(f"These sources read each other in a cycle: {cycle}.") from None
        names = self.nlp.component_names
        downstream = names[names.index(self.name) :] if self.name in names else []
        for other in inputs.get(self.name, ()):
            if other in downstream:
                raise WeakError(
                    f"{self.name!r} reads {other!r}, which comes after it in the pipeline. "
                    f"Put {other!r} before {self.name!r}."
                )
