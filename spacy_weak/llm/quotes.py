"""Alignment of the phrases that a model quotes with a Doc's tokens, which may have affixes."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate

from spacy.language import Language
from spacy.tokens import Doc
lazy import regex

from ..matcher.normalization import normalize_text
from ..matcher.overlaps import drop_overlaps
from ..matcher.phrases import PhraseIndex
from ..task import Quote
from ..tokens.votes import Vote
from .response import UNMATCHED_QUOTE

type _Matches = dict[str, set[tuple[int, int]]]  # token ranges by phrase

_MAX_PHRASE_LENGTH = 1_000  # characters

_CONTEXT_LENGTH = 40  # characters on each side of a match
_MIN_STEM_LENGTH = 4  # in cased scripts, so that "Ada" doesn't match "Adam"
_MAX_PREFIX_LENGTH = 3  # conjunction, preposition and article in Arabic and Hebrew


def match_quotes(
    nlp: Language, batch: Sequence[tuple[Doc, Sequence[Quote]]], counts: Counter[str]
) -> list[list[Vote]]:
    """Return every occurrence of each Doc's quotes.

    A phrase is matched case-insensitively only if it has no case-sensitive match.
    """
    matches: list[_Matches] = [defaultdict(set) for _ in batch]
    unmatched = [{phrase for phrase, _ in quotes} for _, quotes in batch]
    for case_sensitive in (True, False):
        if doc_indices := [doc_index for doc_index, phrases in enumerate(unmatched) if phrases]:
            index = PhraseIndex[str](nlp, case_sensitive=case_sensitive)
            index.add((x, x) for x in sorted(set().union(*unmatched)) if _is_searchable(x))
            results = index.search([batch[doc_index][0] for doc_index in doc_indices])
            for doc_index, doc_matches in zip(doc_indices, results, strict=True):
                for start, end, phrase in doc_matches:
                    if phrase in unmatched[doc_index]:
                        matches[doc_index][phrase].add((start, end))
                unmatched[doc_index] -= matches[doc_index].keys()
    return [_label_matches(*item, x, counts) for item, x in zip(batch, matches, strict=True)]


def _label_matches(
    doc: Doc, quotes: Sequence[Quote], matches: _Matches, counts: Counter[str]
) -> list[Vote]:
    labels = defaultdict(list)
    for phrase, label in quotes:
        labels[phrase].append(label)
    affix_matcher = AffixMatcher(doc)
    for phrase in labels:
        if _is_searchable(phrase):
            is_missing = len(matches[phrase]) < len(labels[phrase])
            matches[phrase] |= affix_matcher.find_matches(phrase, any_affix=is_missing)
        if not matches[phrase]:
            counts[UNMATCHED_QUOTE] += 1
    # "York" inside a quoted "New York" is not a mention of its own.
    mentions = defaultdict(list)
    for start, end, phrase in drop_overlaps((*span, x) for x in matches for span in matches[x]):
        mentions[phrase].append((start, end))
    votes: list[Vote] = []
    for phrase, spans in mentions.items():
        if len(spans) == len(labels[phrase]):  # quoted once for each occurrence, in order
            votes += [(*span, label) for span, label in zip(spans, labels[phrase], strict=True)]
        else:
            votes += [(*span, label) for label in set(labels[phrase]) for span in spans]
    return votes


def _is_searchable(phrase: str) -> bool:
    """Return False for an overlong phrase or a lone surrogate, which JSON allows and a Doc not."""
    return len(phrase) <= _MAX_PHRASE_LENGTH and phrase.encode(errors="replace").decode() == phrase


class AffixMatcher:
    """Matches a phrase whose first or last token has an affix, as in "Ankara'ya" or "서울에"."""

    def __init__(self, doc: Doc) -> None:
        self.doc = doc
        self._texts: dict[bool, tuple[str, list[int]]] = {}

    def find_matches(self, phrase: str, *, any_affix: bool) -> set[tuple[int, int]]:
        """Return the token ranges in which `phrase` has a suffix after an apostrophe.

        With `any_affix`, also return those with an attached affix, which is more ambiguous.
        """
        matches = set(self._search_text(phrase, any_affix, case_sensitive=True))
        if any_affix and not matches:
            return set(self._search_text(phrase, any_affix, case_sensitive=False))
        return matches

    def _search_text(
        self, phrase: str, any_affix: bool, *, case_sensitive: bool
    ) -> Iterator[tuple[int, int]]:
        text, token_ends = self._normalize_doc(case_sensitive)
        stem = " ".join(normalize_text(phrase, case_sensitive).split())
        # In Arabic, the preposition "ل" and the article "ال" contract to "لل".
        for form in {stem, "ل" + stem[1:] if stem.startswith("ال") else stem} - {""}:
            start = -1
            while (start := text.find(form, start + 1)) >= 0:
                end = start + len(form)
                before = text[max(start - _CONTEXT_LENGTH, 0) : start]
                if _is_affixed(before, form, text[end : end + _CONTEXT_LENGTH], any_affix):
                    yield bisect_right(token_ends, start), bisect_right(token_ends, end - 1) + 1

    def _normalize_doc(self, case_sensitive: bool) -> tuple[str, list[int]]:
        """Return the normalized text with single spaces, and each token's end offset in it."""
        if case_sensitive not in self._texts:
            words: list[str] = []
            for token in self.doc:
                word = normalize_text(token.text_with_ws, case_sensitive)
                if token.is_space:
                    word = "" if words and words[-1][-1:] in ("", " ") else " "
                words.append(word)
            self._texts[case_sensitive] = "".join(words), list(accumulate(map(len, words)))
        return self._texts[case_sensitive]


def _is_affixed(before: str, stem: str, after: str, any_affix: bool) -> bool:
    """Return whether the text around `stem` is plausibly an affix, and not a different word."""
    if not any_affix:
        is_suffix = after[:1] == "'" and regex.match(r"'(?!t\b)\p{Ll}", after)
        return bool(is_suffix) and not before[-1:].isalnum()
    prefix = regex.findall(r"\w*\Z", before)[0] if stem[0].isalnum() else ""
    suffix = regex.findall(r"\A\w*", after)[0]
    if not (prefix or suffix):  # an apostrophe, a hyphen or a colon separates the affix
        edges = before[-2:] + stem[0], stem[-1] + after
        return not any(regex.match(r"\d[.,]\d", edge) for edge in edges)
    if len(stem) < 2 or regex.search(r"\d", prefix + suffix):
        return False
    if not regex.search(r"[\p{Lu}\p{Ll}]", prefix + suffix):  # a script without case
        is_semitic = regex.match(r"[\p{Arabic}\p{Hebrew}]", prefix)
        return not prefix or (bool(is_semitic) and len(prefix) <= _MAX_PREFIX_LENGTH)
    is_inflection = suffix == "s" or max(len(suffix), _MIN_STEM_LENGTH) <= len(stem)
    return not prefix and suffix.islower() and is_inflection
