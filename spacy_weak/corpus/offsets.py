"""Resolve a record's offsets and quotes to characters or tokens."""

import re
from bisect import bisect_left
from collections import defaultdict

from spacy.tokens import Doc

from ..errors import WeakError
from ..tokens.votes import TokenSpan
from ..util.intervals import Interval
from .annotation import NOT_AN_ENTITY, RawSpan, RecordSchema, make_value_error

# "utf-16" counts most emoji as 2. "-lf" counts CRLF as 1, like a browser that displays the text.
OFFSET_UNITS = ("characters", "utf-16", "characters-lf", "utf-16-lf")
_IRREGULAR = re.compile("\r\n|[\U00010000-\U0010ffff]")  # where the units differ

type CharSpan = tuple[int, int, str]  # start, end and label


def count_units(text: str, unit: str | None) -> int:
    """Return the length of `text` in `unit`."""
    unit = unit or OFFSET_UNITS[0]
    text = text.replace("\r\n", "\n") if unit.endswith("-lf") else text
    return len(text.encode("utf-16-le")) // 2 if unit.startswith("utf-16") else len(text)


def resolve_offsets(
    doc: Doc, text: str, spans: list[RawSpan], schema: RecordSchema
) -> list[CharSpan]:
    """Convert offsets to character offsets, in `schema.offsets` or else in the unit that fits
    the spans' quotes and the token boundaries."""
    candidates = OFFSET_UNITS if _IRREGULAR.search(text) else OFFSET_UNITS[:1]
    unit_by_ranges: dict[tuple[Interval, ...], str] = {}
    errors = []
    for unit in [schema.offsets] if schema.offsets else candidates:
        try:
            unit_by_ranges.setdefault(_convert_offsets(text, spans, unit), unit)
        except WeakError as error:
            errors.append(error)
    if not unit_by_ranges:
        raise errors[0]
    best, *tied = unit_by_ranges
    if tied:
        fits = {x: sum(_score_fit(doc, text, *span) for span in x) for x in unit_by_ranges}
        best, *tied = (ranges for ranges, fit in fits.items() if fit == max(fits.values()))
    for other in tied:
        if schema.is_table and unit_by_ranges[other].endswith("-lf"):
            continue  # doccano exports no spans to CSV, and Label Studio quotes them
        for span, first, second in zip(spans, best, other, strict=True):
            if span.from_browser and _strip_range(text, *first) != _strip_range(text, *second):
                raise WeakError(
                    f"{span.key!r} has a span that is {text[slice(*first)].strip()!r} if you pass "
                    f"`--offsets {unit_by_ranges[best]}`, and {text[slice(*second)].strip()!r} if "
                    f"you pass `--offsets {unit_by_ranges[other]}`. Tools that run in a browser "
                    f"count an emoji as 2 (utf-16), and may count CRLF as 1 (-lf)."
                )
    return [(*bounds, x) for span, bounds in zip(spans, best, strict=True) for x in span.labels]


def resolve_token_offsets(doc: Doc, spans: list[RawSpan]) -> list[TokenSpan]:
    """Validate spans whose offsets count tokens, and return one tuple for each label."""
    resolved = []
    for span in spans:
        start, end = span.offsets or (0, 0)
        _validate_offsets(span, start, end, len(doc), "words")
        if span.quote is not None:
            _validate_quote(span, doc[start:end].text)
        resolved += [(start, end, label) for label in span.labels]
    return resolved


def resolve_quotes(doc: Doc, text: str, spans: list[RawSpan]) -> list[CharSpan]:
    """Find each quote's occurrences as whole words, except inside a longer quote. A quote that
    is listed once for each occurrence labels them in order."""
    groups = defaultdict(list)
    for span in spans:
        groups[" ".join((span.quote or "").split()), span.key].append(span)
    resolved: list[CharSpan] = []
    covered: set[int] = set()
    for (quote, key), group in sorted(groups.items(), key=lambda item: -len(item[0][0])):
        labels = [span.labels for span in group]
        if {*labels} == {(NOT_AN_ENTITY,)}:
            continue
        pattern = r"\s+".join(map(re.escape, quote.split()))
        ranges = [x.span() for x in re.finditer(pattern, text) if doc.char_span(*x.span())]
        ranges = ranges or [x.span() for x in re.finditer(rf"(?<!\w){pattern}(?!\w)", text)]
        if not ranges:
            raise make_value_error(key, quote, "the text does not contain this quote.")
        ranges = [x for x in ranges if not covered.issuperset(range(*x))] or ranges
        covered.update(index for bounds in ranges for index in range(*bounds))
        if len(ranges) != len(group) or not group[0].is_ordered:
            if len(ranges) > 1 and len({*labels}) > 1:
                problem = (
                    f"this quote has several labels and occurs {len(ranges)} times. Give offsets, "
                    f'or one {{"text", "label"}} for each occurrence, in order.'
                )
                raise make_value_error(key, quote, problem)
            labels = [tuple(name for names in labels for name in names)] * len(ranges)
        resolved += [(*x, name) for x, names in zip(ranges, labels, strict=True) for name in names]
    return resolved


def _convert_offsets(text: str, spans: list[RawSpan], unit: str) -> tuple[Interval, ...]:
    # For each irregular sequence: its last offset in `unit`, and the shift of later offsets.
    last_offsets, shifts = [], [0]
    for match in _IRREGULAR.finditer(text) if unit != OFFSET_UNITS[0] else ():
        shifts.append(shifts[-1] + len(match[0]) - count_units(match[0], unit))
        last_offsets.append(match.end() - shifts[-1] - 1)
    ranges = []
    for span in spans:
        start, end = (x + shifts[bisect_left(last_offsets, x)] for x in span.offsets or ())
        _validate_offsets(span, start, end, len(text), "characters")
        _validate_quote(span, text[start:end])
        ranges.append((start, end))
    return tuple(ranges)


def _score_fit(doc: Doc, text: str, start: int, end: int) -> int:
    """Return 2 for whole tokens, 1 if they have whitespace at an edge, and 0 for a cut token."""
    stripped = _strip_range(text, start, end)
    if stripped[0] >= stripped[1] or not doc.char_span(*stripped):
        return 0
    return 2 if stripped == (start, end) else 1


def _strip_range(text: str, start: int, end: int) -> Interval:
    return end - len(text[start:end].lstrip()), start + len(text[start:end].rstrip())


def _validate_offsets(span: RawSpan, start: int, end: int, length: int, unit: str) -> None:
    if not 0 <= start < end <= length:
        hint = " For inclusive ends, pass `--tool gliner`." if unit == "words" else ""
        raise WeakError(
            f"in {span.key!r}, the span {start}-{end} is not within the text's {length} {unit}. "
            f"Offsets count from 0, and the end is exclusive.{hint}"
        )


def _validate_quote(span: RawSpan, covered: str) -> None:
    if span.quote is None or not span.offsets:
        return
    spellings = (span.quote, span.quote.replace("\\n", "\n"))  # Label Studio escapes line breaks
    if "".join(covered.split()) not in ("".join(quote.split()) for quote in spellings):
        raise WeakError(
            f"in {span.key!r}, the span {span.offsets[0]}-{span.offsets[1]} says {span.quote!r}, "
            f"but covers {covered!r}. Correct the offsets, or omit them."
        )
