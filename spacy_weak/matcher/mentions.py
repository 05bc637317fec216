"""Propagates the labels of a source's spans to other mentions in the same Doc."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from itertools import compress
from statistics import multimode

from spacy.tokens import Doc

from ..tokens.doc_utils import hash_string
from ..tokens.labels import is_veto
from ..tokens.votes import Vote
from ..tokens.whitespace import get_lexeme, get_word_index, read_lexical_attribute
from .normalization import drop_partial_words

type Phrase = tuple[int, ...]

PARTS = ("both", "first", "last")
# Longer spans are not names, and would take time quadratic in their length.
MAX_NAME_TOKENS = 20
MIN_SHORT_CHARACTERS = 3


class Mentions:
    """One source's spans in a Doc, and the search for other occurrences of their phrases."""

    def __init__(self, doc: Doc, votes: list[Vote], *, case_sensitive: bool) -> None:
        self.doc = doc
        self.case_sensitive = case_sensitive
        self.word_index = get_word_index(doc)  # all offsets below are word offsets
        token_ids = read_lexical_attribute(doc, "ORTH" if case_sensitive else "LOWER")
        self.words = tuple(self.word_index.select_words(token_ids))
        votes = self.word_index.to_word_spans(votes)
        self.votes = sorted(
            vote for vote in votes if vote[1] - vote[0] <= MAX_NAME_TOKENS and not is_veto(vote[2])
        )
        # No mention starts or ends inside a span, as "York" does in "New York".
        self.inner_offsets = {gap for start, end, _ in self.votes for gap in range(start + 1, end)}
        self.bounds = {(start, end) for start, end, _ in self.votes}

    def find_occurrences(self, phrases: Collection[Phrase]) -> list[tuple[int, int, Phrase]]:
        """Return the word spans that match one of `phrases` and split no span of the source."""
        sizes = defaultdict(set)
        for phrase in phrases:
            sizes[phrase[0]].add(len(phrase))
        words, inner_offsets, matches = self.words, self.inner_offsets, []
        for start in compress(range(len(words)), map(sizes.__contains__, words)):
            for size in sizes[words[start]]:
                end = start + size
                if end <= len(words) and (phrase := words[start:end]) in phrases:
                    splits_span = start in inner_offsets or end in inner_offsets
                    if not splits_span or (start, end) in self.bounds:
                        matches.append((start, end, phrase))
        index = self.word_index
        return index.to_word_spans(drop_partial_words(self.doc, index.to_token_spans(matches)))

    def compute_majority_votes(self, labels: Collection[str]) -> list[Vote]:
        """Vote the most frequent label of each phrase that occurs twice or more. Ties abstain."""
        phrase_labels: dict[Phrase, list[str]] = defaultdict(list)
        for start, end, label in self.votes:
            phrase_labels[self.words[start:end]].append(label)
        phrase_spans = defaultdict(list)
        for start, end, phrase in self.find_occurrences(phrase_labels):
            phrase_spans[phrase].append((start, end))
        votes = []
        for phrase, bounds in phrase_spans.items():
            if len(bounds) > 1 and len(modes := multimode(phrase_labels[phrase])) == 1:
                votes += [(*pair, modes[0]) for pair in bounds if not labels or modes[0] in labels]
        return self.word_index.to_token_spans(votes)

    def compute_history_votes(
        self, labels: Collection[str], parts: str, acronyms: bool
    ) -> list[Vote]:
        """Vote the label of each multi-word name on its later mentions, full or shortened."""
        first_mentions: dict[Phrase, tuple[int, str]] = {}
        for start, end, label in self.votes:
            if end - start > 1 and (not labels or label in labels):
                for phrase in self._generate_forms(start, end, parts, acronyms):
                    first_mentions.setdefault(phrase, (end, label))
        votes = [
            (start, end, first_mentions[phrase][1])
            for start, end, phrase in (
                self.find_occurrences(first_mentions) if first_mentions else ()
            )
            if start >= first_mentions[phrase][0]
        ]
        return self.word_index.to_token_spans(votes)

    def _generate_forms(self, start: int, end: int, parts: str, acronyms: bool) -> Iterator[Phrase]:
        name = self.words[start:end]
        yield name
        tokens = [get_lexeme(self.doc[i]) for i in self.word_index.token_indices[start:end]]
        texts = [token.text for token in tokens]
        cased = not "".join(texts).islower()
        # A short form starts and ends with a content word: not "of", "The" or "J.".
        is_content_word = [
            len(text) >= MIN_SHORT_CHARACTERS
            and text[0].isalpha()
            and not (cased and text.islower())
            and not token.is_stop
            for token, text in zip(tokens, texts, strict=True)
        ]
        for index in compress(range(len(name)), is_content_word):
            if parts != "last":
                yield name[: index + 1]
            if parts != "first":
                yield name[index:]
        initials = "".join([text[0] for text in texts if text[0].isupper() and text != "The"])
        if acronyms and self.case_sensitive and len(initials) >= MIN_SHORT_CHARACTERS:
            yield (hash_string(initials),)
