"""Span filters and span edits that can be defined in a config."""

from collections.abc import Callable, Sequence
from itertools import compress
from math import inf

from spacy.tokens import Doc, Span
from spacy.util import registry

from ..errors import WeakError, describe_doc
from ..tokens.votes import Vote, make_spans
from ..tokens.whitespace import get_word_index, remove_invisible
from .token_conditions import TokenCondition, TokenTest

SpanEdit = Callable[[Span], Span | None]


def _test_span_part(span: Span, part: str, test: TokenTest) -> bool:
    """Apply `test` to the tokens that the `SpanFilter` setting `part` refers to."""
    if part in ("root", "head"):
        return test.test_token(span.root if part == "root" else span.root.head)
    doc = span.doc
    words = get_word_index(doc, keep_blanks=test.tests_blanks)
    start, end = words.to_word_offset(span.start), words.to_word_offset(span.end)
    if part in _WORD_RANGES:
        start, end = _WORD_RANGES[part](start, end)
    results = (test.test_token(doc[index]) for index in words.token_indices[max(start, 0) : end])
    return all(results) if part == "every" else any(results) != (part == "none")


_PARTS = ("first", "last", "root", "head", "before", "after", "some", "every", "none")
_WORD_RANGES: dict[str, Callable[[int, int], tuple[int, int]]] = {
    "first": lambda start, end: (start, min(start + 1, end)),
    "last": lambda start, end: (max(start, end - 1), end),
    "before": lambda start, end: (start - 1, start),
    "after": lambda start, end: (end, end + 1),
}


@registry.misc("spacy_weak.SpanFilter.v1")
class SpanTest:
    """A filter for the spans that meet all conditions, or with `invert` for the others."""

    def __init__(
        self,
        labels: Sequence[str] = (),
        min_tokens: int = 1,
        max_tokens: int | None = None,
        min_characters: int = 1,
        first: TokenCondition | None = None,
        last: TokenCondition | None = None,
        root: TokenCondition | None = None,
        head: TokenCondition | None = None,
        before: TokenCondition | None = None,
        after: TokenCondition | None = None,
        some: TokenCondition | None = None,
        every: TokenCondition | None = None,
        none: TokenCondition | None = None,
        also: Callable[[Span], bool] | None = None,
        invert: bool = False,
    ) -> None:
        settings = locals()
        self.tests = [
            (part, TokenTest(settings[part])) for part in _PARTS if settings[part] is not None
        ]
        self.labels = labels
        self.min_tokens = min_tokens
        self.max_tokens = inf if max_tokens is None else max_tokens
        self.min_characters = min_characters
        self.also = also
        self.invert = invert

    def __call__(self, span: Span) -> bool:
        return bool(self.filter_votes(span.doc, [(span.start, span.end, span.label_)]))

    def filter_votes(self, doc: Doc, votes: list[Vote]) -> list[Vote]:
        """Return the votes that pass. Conditions that need a Span are slowest, and run last."""
        selected = votes
        if votes and (self.min_tokens > 1 or self.max_tokens < inf):
            convert = get_word_index(doc).to_word_offset
            selected = [
                vote
                for vote in selected
                if self.min_tokens <= convert(vote[1]) - convert(vote[0]) <= self.max_tokens
            ]
        if self.labels:
            selected = [vote for vote in selected if vote[2] in self.labels]
        if self.tests or self.also or self.min_characters > 1:
            selected = list(compress(selected, map(self._test_span, make_spans(doc, selected))))
        if self.invert:
            passed = set(selected)
            return [vote for vote in votes if vote not in passed]
        return selected

    def _test_span(self, span: Span) -> bool:
        if self.min_characters > 1 and _count_characters(span) < self.min_characters:
            return False
        for part, test in self.tests:
            if not _test_span_part(span, part, test):
                return False
        return self.also is None or self.also(span)


def _count_characters(span: Span) -> int:
    """Count the visible characters, and one for each run of whitespace between them."""
    if not get_word_index(span.doc).irregular_indices:
        return span.end_char - span.start_char
    return len(" ".join(remove_invisible(span.text).split()))


@registry.misc("spacy_weak.Edit.v1")
class Edit:
    """An edit that trims a span's edges and then extends them, while tokens pass."""

    def __init__(
        self,
        trim_left: TokenCondition | None = None,
        trim_right: TokenCondition | None = None,
        extend_left: TokenCondition | None = None,
        extend_right: TokenCondition | None = None,
        max_added: int = 10,
    ) -> None:
        conditions = trim_left, trim_right, extend_left, extend_right
        tests = [None if condition is None else TokenTest(condition) for condition in conditions]
        self.predicates = [None if test is None else test.test_token for test in tests]
        self.tests_blanks = any(test and test.tests_blanks for test in tests)
        self.max_added = max_added

    def __call__(self, span: Span) -> Span | None:
        edited_votes = self.edit_votes(span.doc, [(span.start, span.end, span.label_)])
        return Span(span.doc, *edited_votes[0]) if edited_votes else None

    def edit_votes(self, doc: Doc, votes: list[Vote]) -> list[Vote]:
        """Return the edited votes, without those that are trimmed to nothing."""
        if not votes:  # saves building the word index
            return []
        words = get_word_index(doc, keep_blanks=self.tests_blanks)
        indices, edited_votes = words.token_indices, []
        trim_left, trim_right, extend_left, extend_right = self.predicates
        for start, end, label in words.to_word_spans(votes):
            while trim_left and start < end and trim_left(doc[indices[start]]):
                start += 1
            while trim_right and start < end and trim_right(doc[indices[end - 1]]):
                end -= 1
            if start == end:
                continue
            if extend_left:
                min_start = max(0, start - self.max_added)
                while start > min_start and extend_left(doc[indices[start - 1]]):
                    start -= 1
            if extend_right:
                max_end = min(len(indices), end + self.max_added)
                while end < max_end and extend_right(doc[indices[end]]):
                    end += 1
            edited_votes.append((start, end, label))
        return words.to_token_spans(edited_votes)


def apply_filter(
    doc: Doc, votes: list[Vote], test: Callable[[Span], bool], source: str
) -> list[Vote]:
    """Return the votes whose spans pass `test`. An error names `source`."""
    try:
        if isinstance(test, SpanTest):
            return test.filter_votes(doc, votes)
        return list(compress(votes, map(test, make_spans(doc, votes))))
    except Exception as error:
        raise WeakError(
            f"The span filter of {source!r} failed on {describe_doc(doc)}: {error!r}"
        ) from error


def apply_edit(doc: Doc, votes: list[Vote], edit: SpanEdit, source: str) -> list[Vote]:
    """Apply `edit` to each vote. An edited span without a label keeps the vote's label."""
    try:
        if isinstance(edit, Edit):
            return edit.edit_votes(doc, votes)
        spans = zip(map(edit, make_spans(doc, votes)), votes, strict=True)
        return [(span.start, span.end, span.label_ or vote[2]) for span, vote in spans if span]
    except Exception as error:
        raise WeakError(
            f"The edit of {source!r} failed on {describe_doc(doc)}: {error!r}"
        ) from error
