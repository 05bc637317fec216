"""Selection of the texts that are sent to the model, and their splitting into chunks."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from spacy.tokens import Doc

from ..errors import validate_choice, validate_range
from ..task import Chunk
from ..tokens.doc_utils import hash_text
from ..tokens.labels import LabelScheme, is_veto
from ..tokens.votes import Vote, read_votes

UNCOVERED, DISPUTED = "uncovered", "disputed"
# Boundaries in order of preference: after a paragraph, a sentence, a line or a word.
_BREAK_PATTERNS = [r"\n\s*\n", r"[.!?]\s|[。！？]", r"\n", r"\s"]
_OVERLAP_FRACTION = 0.05  # so that a name at the end of one chunk is complete in the next


@dataclass(frozen=True)
class UpstreamSources:
    """The sources whose votes select the texts, and the label model's scheme."""

    sources: Sequence[str]
    scheme: LabelScheme
    multilabel: bool

    def categorize_doc(self, doc: Doc) -> str | None:
        vote_labels = self.scheme.vote_labels
        votes = {
            vote for x in self.sources for vote in read_votes(doc, x) if vote[2] in vote_labels
        }
        if all(is_veto(label) for _, _, label in votes):
            return UNCOVERED
        return (
            DISPUTED
            if any(self._is_conflict(*pair) for pair in _find_overlapping_pairs(votes))
            else None
        )

    def _is_conflict(self, vote_a: Vote, vote_b: Vote) -> bool:
        polarities = (
            self.scheme.polarity[self.scheme.vote_labels.index(x[2])] for x in (vote_a, vote_b)
        )
        first, second = polarities
        if is_veto(vote_a[2]) or is_veto(vote_b[2]):
            supported = (first > 0) | (second > 0)
            return bool(supported.any() and ((first + second)[supported] == 0).all())
        if (first * second).any():
            return vote_a[:2] != vote_b[:2]
        return not self.multilabel


@dataclass(frozen=True)
class Selection:
    """The texts that are in the sample, and those of a category in `only`. With neither, all."""

    sample: float | None
    only: Sequence[str]

    def __post_init__(self) -> None:
        validate_range("weak_llm", "sample", self.sample or 0, 0, 1)
        for category in self.only:
            validate_choice("An item of `only`", category, (UNCOVERED, DISPUTED))

    def includes_doc(self, doc: Doc, upstream: UpstreamSources) -> bool:
        if self.sample is None and not self.only:
            return True
        in_sample = self.sample is not None and _compute_sampling_key(doc) < self.sample
        return in_sample or (bool(self.only) and upstream.categorize_doc(doc) in self.only)


def _compute_sampling_key(doc: Doc) -> float:
    """Hash the text to [0, 1), so that a sample is independent of order and process, and
    contains every smaller sample."""
    return int(hash_text(doc)[:12], 16) / 16**12


def _find_overlapping_pairs(votes: Iterable[Vote]) -> Iterable[tuple[Vote, Vote]]:
    active_votes: list[Vote] = []
    for vote in sorted(votes):
        active_votes = [earlier for earlier in active_votes if earlier[1] > vote[0]]
        yield from ((earlier, vote) for earlier in active_votes)
        active_votes.append(vote)


def split_text(text: str, max_length: int) -> list[Chunk]:
    """Return non-blank chunks of at most `max_length` characters.

    They depend on the text alone, so that another parser or tokenizer costs no new calls.
    """
    chunks, start = [], 0
    while len(text) - start > max_length:
        end = _find_last_break(text, start + max_length // 2, start + max_length)
        chunks.append(Chunk(start, text[start:end]))
        start = end - int(max_length * _OVERLAP_FRACTION)
        if space := re.search(r"\s", text[start:end]):
            start += space.end()
    return [chunk for chunk in [*chunks, Chunk(start, text[start:])] if chunk.text.strip()]


def _find_last_break(text: str, min_offset: int, max_offset: int) -> int:
    for pattern in _BREAK_PATTERNS:
        if matches := list(re.finditer(pattern, text[min_offset:max_offset])):
            return min_offset + matches[-1].end()
    return max_offset
