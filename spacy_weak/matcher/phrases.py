"""Finds a word list's entries in Docs."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import batched, chain, groupby, pairwise
from operator import attrgetter
from typing import Any

from spacy.attrs import ORTH, intify_attrs
from spacy.language import Language
from spacy.tokens import Doc

from ..errors import WeakError
from ..tokens.doc_utils import hash_string
from .forms import FormGenerator
from .hashed_phrases import HashedPhrases
from .normalization import NEGATION_SUFFIX, drop_partial_words
from .scanner import PhraseScanner, TaggedSpan
from .subtokens import MatchSettings

_BATCH_TOKEN_COUNT = 2**15  # fits the CPU cache
_BATCH_ENTRY_COUNT = 2**11
_NEGATION_SUFFIXES = (NEGATION_SUFFIX, NEGATION_SUFFIX.replace("'", "’"))


class PhraseIndex[Tag]:
    """Entries with tags. A match covers each token that it touches.

    With `endings`, an entry may also match a part that the tokenizer splits off a word, as "not"
    in "cannot".
    """

    def __init__(
        self, nlp: Language, *, case_sensitive: bool, lemmas: bool = False, endings: bool = False
    ) -> None:
        self.nlp = nlp
        self.endings = endings
        self.settings = MatchSettings(case_sensitive, lemmas, as_subtokens=False, as_tokens=False)
        self.clear()

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_scanner": None}

    def __len__(self) -> int:
        return len(self.phrases.keys)

    def clear(self) -> None:
        self.phrases: HashedPhrases[Tag] = HashedPhrases()
        self._scanner: PhraseScanner[Tag] | None = None
        self.settings = self.settings._replace(as_subtokens=False, as_tokens=False)

    def add(self, entries: Iterable[tuple[str, Tag]]) -> None:
        """Add (text, tag) pairs. If `entries` raises, nothing is added."""
        forms = FormGenerator(self.nlp, case_sensitive=self.settings.case_sensitive)
        batches = batched(entries, _BATCH_ENTRY_COUNT, strict=False)
        self.phrases.add(forms.generate_batch(*zip(*batch, strict=True)) for batch in batches)
        self._scanner = None
        self.settings = self.settings._replace(as_subtokens=True)

    def get_data(self) -> dict[str, Any]:
        return {
            "case_sensitive": self.settings.case_sensitive,
            "as_pieces": self.settings.as_subtokens,
            "as_tokens": self.settings.as_tokens,
            **self.phrases.get_data(),
        }

    def set_data(self, data: dict[str, Any]) -> None:
        if len(data["keys"]) and data["case_sensitive"] != self.settings.case_sensitive:
            raise WeakError(
                "`case_sensitive` has changed since the entries were added. Add them again."
            )
        self.phrases = HashedPhrases(data["tags"], data["keys"], data["tag_of"], data["prefixes"])
        self._scanner = None
        self.settings = self.settings._replace(
            as_subtokens=data["as_pieces"], as_tokens=data["as_tokens"]
        )

    @staticmethod
    def migrate_data(data: dict[str, Any]) -> None:
        """Migrate format 1. Its hashes cannot be recomputed, so whole tokens are matched."""
        data.update(as_pieces=False, as_tokens=len(data["keys"]) > 0)

    def search(self, docs: Sequence[Doc]) -> Iterator[list[TaggedSpan[Tag]]]:
        """Yield each Doc's matches in order, including overlapping ones."""
        if len(docs) == 1:
            return self._search_batch(docs)
        step = 1 + _BATCH_TOKEN_COUNT * len(docs) // (1 + sum(map(len, docs)))
        groups = (group for _, group in groupby(docs, attrgetter("vocab")))
        batches = (batch for group in groups for batch in batched(group, step, strict=False))
        return chain.from_iterable(map(self._search_batch, batches))

    def _search_batch(self, docs: Sequence[Doc]) -> Iterator[list[TaggedSpan[Tag]]]:
        scanner, strings = self._scanner, docs[0].vocab.strings
        if scanner is None or scanner.strings is not strings:
            scanner = self._scanner = PhraseScanner(self.phrases, self.settings, strings)
        whole_words = not (self.endings or self.settings.as_tokens)
        for doc, (words, keys, starts) in zip(docs, scanner.read_docs(docs), strict=True):
            matches = scanner.find_matches(keys, starts)
            if matches and whole_words:
                matches = self._drop_split_words(doc, words, matches)
            yield drop_partial_words(doc, matches)

    def _drop_split_words(
        self, doc: Doc, words: Sequence[int], matches: list[TaggedSpan[Tag]]
    ) -> list[TaggedSpan[Tag]]:
        """Drop the matches that start or end where the tokenizer split a word, as in gon|na."""
        suffixes, token_count = self._word_suffixes, len(words)
        return [
            match
            for match in matches
            if not (
                (match[1] < token_count and words[match[1]] in suffixes)
                and _follows_letter(doc, match[1])
            )
            and not (
                words[match[0]] in suffixes
                and _follows_letter(doc, match[0])
                and doc[match[0]].text not in _NEGATION_SUFFIXES
            )
        ]

    @cached_property
    def _word_suffixes(self) -> set[int]:
        """Compute the suffixes lazily: a tokenizer may be loaded after its components."""
        return find_word_suffixes(self.nlp)


def _follows_letter(doc: Doc, index: int) -> bool:
    return index > 0 and (previous := doc[index - 1]).is_alpha and not previous.whitespace_


def find_word_suffixes(nlp: Language) -> set[int]:
    """Return the hashes of the tokens that the tokenizer splits off between letters: can|not."""
    rules = getattr(nlp.tokenizer, "rules", None) or {}
    split_rules = (rule for rule in rules.values() if len(rule) > 1)
    texts = ([token.get(ORTH) or intify_attrs(token)[ORTH] for token in r] for r in split_rules)
    return {
        hash_string(after)
        for tokens in texts
        for before, after in pairwise(tokens)
        if before[-1:].isalpha() and after[:1].isalpha()
    }
