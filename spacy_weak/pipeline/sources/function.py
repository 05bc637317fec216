"""`weak_function`: a Python function as a source."""

import warnings
from collections.abc import Callable, Iterable
from operator import index
from typing import Any

from spacy.language import Language
from spacy.tokens import Doc, Span

from ...errors import WeakError, describe_doc
from ...tokens.votes import Vote
from ..function import is_local, reference
from .source import SOURCE_DEFAULTS, LabelMap, Source, SpanFilter

LabellingFunction = Callable[[Doc], Any]
_SINGLE_RESULT_TYPES = (str, Span)


@Language.factory("weak_function", default_config={"reads": [], **SOURCE_DEFAULTS})
class FunctionSource(Source):
    """Runs a function that returns or yields spans or whole-text labels, or returns None."""

    def __init__(
        self,
        nlp: Language,
        name: str,
        function: LabellingFunction,
        reads: list[str],
        exclude: list[str],
        span_filter: SpanFilter | None,
        label_map: dict[str, str | None],
    ) -> None:
        inputs = dict.fromkeys([*getattr(function, "reads", ()), *reads])
        super().__init__(nlp, name, exclude, span_filter, label_map, reads=inputs)
        self.function = function

    def find_votes(self, doc: Doc) -> list[Vote]:
        try:
            result = self.function(doc)
            items = (
                []
                if result is None
                else [result]
                if isinstance(result, _SINGLE_RESULT_TYPES)
                else [*result]
            )
        except Exception as error:
            raise WeakError(
                f"The labelling function {self.name!r} failed on {describe_doc(doc)}: "
                f"{type(error).__name__}: {error}"
            ) from error
        return [vote for item in items if (vote := self._parse_vote(doc, item))]

    def _parse_vote(self, doc: Doc, item: Any) -> Vote | None:
        if type(item) is not tuple:
            if isinstance(item, str) and item:
                return (0, len(doc), item) if len(doc) else None
            if isinstance(item, Span) and item.doc is doc:
                item = (item.start, item.end, item.label_)
        try:
            start, end, label = item
            start, end = index(start), index(end)
        except TypeError, ValueError:
            hint = "Yield (start, end, label), a labelled Span, or a label for the whole text."
        else:
            if not (label and isinstance(label, str)):
                hint = "A vote needs a string as its label."
            elif not 0 <= start <= end <= len(doc):
                hint = f"Offsets count tokens, and the document has {len(doc)}."
            else:
                return (start, end, label) if start < end else None
        raise WeakError(
            f"The labelling function {self.name!r} gave {item!r} on {describe_doc(doc)}. {hint}"
        )

    def get_data(self) -> dict[str, Any]:
        if is_local(self.function) or is_local(self.span_filter):
            warnings.warn(
                f"{self.name!r} uses a function with no importable name, so the saved pipeline "
                f"loads in this process only. Define it at the top level of a module.",
                stacklevel=2,
            )
        return {}


def add_labelling_function(
    nlp: Language,
    name: str,
    function: LabellingFunction,
    *,
    reads: Iterable[str] = (),
    exclude: Iterable[str] = (),
    span_filter: SpanFilter | None = None,
    label_map: LabelMap | None = None,
    **position: Any,
) -> Source:
    """Add a plain function as a source. `position` has `add_pipe`'s `before` or `after`."""
    config = {
        "function": reference(function),
        "reads": list(reads),
        "exclude": list(exclude),
        "span_filter": span_filter and reference(span_filter),
        "label_map": dict(label_map or {}),
    }
    source = nlp.add_pipe("weak_function", name=name, config=config, **position)
    assert isinstance(source, Source)
    return source
