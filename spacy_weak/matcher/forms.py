"""Converts the entries of a word list to the subtoken sequences that they can have in a Doc."""

import re
from array import array
from collections.abc import Callable, Collection, Sequence
from functools import lru_cache
from itertools import compress, islice, product, repeat
from typing import Any

import numpy as np
from spacy.language import Language
from spacy.tokenizer import Tokenizer
from spacy.util import compile_infix_regex, compile_prefix_regex, compile_suffix_regex
from spacy.vocab import Vocab

from ..tokens.doc_utils import hash_string
from .hashed_phrases import FormBatch
from .normalization import normalize_text, split_subtokens

# Up to this many distinct words, entries are split by the pipeline's tokenizer itself.
_MAX_WORDS_WITHOUT_COPY = 2_000
_WORDS_PER_COPY = 100_000
_MAX_FORMS = 256  # each word that the tokenizer may split doubles them
_LETTER_AFFIX_LANGUAGES = ("id", "ms")  # their prefixes include "USD" and "Rp"
_TOKENIZER_SETTINGS = (
    "rules",
    "prefix_search",
    "suffix_search",
    "infix_finditer",
    "token_match",
    "url_match",
)
_ASCII_WORDS = re.compile("[A-Za-z]++(?: [A-Za-z]++)*+")

type Form = tuple[int, ...]  # the hashes of subtokens


class FormGenerator:
    """Generates an entry's forms: the subtoken sequences that it can have in a Doc.

    Most entries have one. Another arises where the tokenizer splits between letters or digits,
    which can depend on case: English has "i", "d" for "id", and leaves "ID" whole.
    """

    def __init__(self, nlp: Language, *, case_sensitive: bool) -> None:
        self.nlp = nlp
        self.case_sensitive = case_sensitive
        self._tokenizer: Callable[[str], Any] = nlp.tokenizer
        self.exceptions = getattr(nlp.tokenizer, "rules", None) or {}
        self._tokenized_count = 0
        # spaCy's own tokenizer splits each word by itself, so the result can be cached.
        self._splits_by_word = type(nlp.tokenizer) is Tokenizer
        self._keeps_ascii_words = self._splits_by_word and keeps_ascii_words(nlp)
        self._get_word_forms = lru_cache(_WORDS_PER_COPY)(self._compute_word_forms)
        # The normalized words of letters that an exception may split.
        self._exception_words = {
            normalize_text(word, case_sensitive) for word in filter(str.isalpha, self.exceptions)
        }

    def generate_batch[Tag](self, entries: Sequence[str], tags: Sequence[Tag]) -> FormBatch[Tag]:
        """Return the forms of `entries`, each with its entry's tag. A form may be repeated."""
        # In most entries each word is one subtoken, so their words are hashed in one pass.
        is_plain = np.zeros(len(entries), dtype=bool)
        if self._keeps_ascii_words:
            is_plain = np.fromiter(map(_ASCII_WORDS.fullmatch, entries), bool)
        plain_entries = list(compress(entries, is_plain.tolist()))
        words = normalize_text(" ".join(plain_entries), self.case_sensitive).split()
        subtokens = np.fromiter(map(hash_string, words), np.uint64)
        sizes = np.fromiter(map(str.count, plain_entries, repeat(" ")), np.int64) + 1
        form_tags = list(compress(tags, is_plain.tolist()))

        entry_indices = is_plain.nonzero()[0].repeat(sizes)
        is_exception = np.fromiter(map(self._exception_words.__contains__, words), bool)
        is_plain[entry_indices[is_exception]] = False  # these may have more forms
        other_subtokens, other_sizes = array("Q"), array("q")
        for index in (~is_plain).nonzero()[0].tolist():
            for form in self._generate_forms(entries[index]):
                other_subtokens.extend(form)
                other_sizes.append(len(form))
                form_tags.append(tags[index])
        return FormBatch(
            np.append(subtokens, other_subtokens), np.append(sizes, other_sizes), form_tags
        )

    def _generate_forms(self, entry: str) -> Collection[Form]:
        parts = entry.split() if self._splits_by_word else [entry]
        if len(parts) == 1 and self._is_symbol(parts[0]):
            return [(hash_string(normalize_text(parts[0], self.case_sensitive).strip()),)]
        word_forms = list(map(self._get_word_forms, parts))
        form: Form = ()
        for options in word_forms:
            if len(options) > 1:
                return _combine_forms(word_forms)
            form += options[0]
        return [form] if form else []

    def _is_symbol(self, word: str) -> bool:
        """Return True for a token such as ":(" or ".NET", which must match as one subtoken."""
        if word[:1].isalnum() or word[:1] == "@" or not normalize_text(word[:1], True).strip():
            return False
        return len(self._tokenize(word)) == 1

    def _compute_word_forms(self, text: str) -> Sequence[Form]:
        """Return the forms of `text` in each letter case, the shortest first."""
        normalized = normalize_text(text, self.case_sensitive)
        is_plain = self._keeps_ascii_words and text.isascii() and text.isalpha()
        if is_plain and normalized not in self._exception_words:
            return [(hash_string(normalized),)]
        variants = {normalized, normalized.replace("'", " ' ")}
        cases = [] if self.case_sensitive else [text.lower(), text.upper(), text.title()]
        if text.isalpha() and self._splits_by_word:
            # In another case, only one of the tokenizer's exceptions splits a word of letters.
            cases = [case for case in cases if case in self.exceptions]
        for case in {text, *cases}:
            if len(tokens := self._tokenize(case)) > 1:
                variants.add(normalize_text(" ".join(tokens), self.case_sensitive))
        forms = {tuple(map(hash_string, split_subtokens(variant))) for variant in variants}
        return sorted(forms, key=len)

    def _tokenize(self, text: str) -> list[str]:
        tokenizer: Any = self.nlp.tokenizer
        if type(tokenizer) is Tokenizer:
            # Most words are one token, and these checks are faster than creating a Doc.
            if not (
                text in self.exceptions
                or tokenizer.find_prefix(text)
                or tokenizer.find_suffix(text)
                or tokenizer.find_infix(text)
            ):
                return [text]
            self._tokenized_count += 1
            if self._tokenized_count % _WORDS_PER_COPY == _MAX_WORDS_WITHOUT_COPY:
                # A copy of the tokenizer keeps these words out of the pipeline's vocab.
                settings = {name: getattr(tokenizer, name) for name in _TOKENIZER_SETTINGS}
                self._tokenizer = Tokenizer(Vocab(), **settings)
        return [token.text for token in self._tokenizer(text)]


def _combine_forms(word_forms: list[Sequence[Form]]) -> set[Form]:
    forms = {sum(choice, ()) for choice in islice(product(*word_forms), _MAX_FORMS)}
    # The form with every split may be beyond the limit.
    return {*forms, sum((options[-1] for options in word_forms), ())} - {()}


def keeps_ascii_words(nlp: Language) -> bool:
    """Return True if no prefix, suffix or infix of the tokenizer splits a word of ASCII letters.

    That is known only for the default affixes of spaCy's languages. To search the affixes is most
    of the cost of adding a word.
    """
    if nlp.lang in _LETTER_AFFIX_LANGUAGES:
        return False
    defaults: Any = nlp.Defaults
    settings = (
        ("prefix_search", compile_prefix_regex, defaults.prefixes),
        ("suffix_search", compile_suffix_regex, defaults.suffixes),
        ("infix_finditer", compile_infix_regex, defaults.infixes),
    )
    return defaults.__module__.startswith("spacy.") and all(
        getattr(getattr(nlp.tokenizer, name), "__self__", None) == compile_affixes(affixes or ())
        for name, compile_affixes, affixes in settings
    )
