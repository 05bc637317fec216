"""Labelling functions from conditions on tokens, and from the spans of other sources."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Mapping, Sequence

from spacy import blank
from spacy.tokens import Doc
from spacy.util import registry

from ..errors import WeakError, validate_choice
from ..matcher.phrases import PhraseIndex
from ..matcher.token_conditions import TokenCondition, TokenTest
from ..tokens.doc_utils import get_sentence_word_offsets
from ..tokens.labels import is_veto
from ..tokens.votes import Vote, read_votes
from ..tokens.whitespace import get_lexeme, get_word_index

SIDES = ("both", "left", "right")
_RUN = re.compile(b"\1+")


@registry.misc("spacy_weak.TokenRuns.v1")
class TokenRuns:
    """Votes on each maximal run of tokens that pass, with up to `max_gap` of `gaps` between."""

    def __init__(
        self,
        tokens: TokenCondition,
        label: str,
        gaps: Sequence[str] = ("-",),
        max_gap: int = 1,
    ) -> None:
        self.test = TokenTest(tokens)
        self.label = label
        self.gaps = {word.lower() for word in gaps}
        self.max_gap = max_gap

    def __call__(self, doc: Doc) -> list[Vote]:
        votes: list[Vote] = []
        last_end = -1 - self.max_gap
        words = get_word_index(doc, keep_blanks=self.test.tests_blanks)
        for run in _RUN.finditer(bytes(words.select_words(self.test.compute_mask(doc)))):
            start, end = run.span()
            if start - last_end <= self.max_gap and all(
                get_lexeme(doc[index]).lower_ in self.gaps
                for index in words.token_indices[last_end:start]
            ):
                start = votes.pop()[0]
            votes.append((start, end, self.label))
            last_end = end
        return words.to_token_spans(votes)


@registry.misc("spacy_weak.CueWords.v1")
class CueWords:
    """Labels another source's spans by the cues within `window` tokens, in the same sentence."""

    def __init__(
        self,
        source: str,
        cues: Mapping[str, Sequence[str]],
        window: int = 4,
        side: str = "both",
        lemmas: bool = False,
    ) -> None:
        validate_choice("side", side, SIDES)
        self.reads = [source]
        self.left = 0 if side == "right" else window
        self.right = 0 if side == "left" else window
        self.lemmas = lemmas
        if any(isinstance(words, str) for words in cues.values()):
            raise WeakError(
                f'`cues` holds lists by label, as in {{"PERSON": ["mayor"]}}; got {cues!r:.60}.'
            )
        self.cues = [(word, label) for label, words in cues.items() for word in words]
        self._by_language: dict[str, PhraseIndex[str]] = {}

    def __call__(self, doc: Doc) -> list[Vote]:
        cues = sorted(self._find_cues(doc)) if len(doc.spans[self.reads[0]]) else []
        if not cues:
            return []
        words, sentences = get_word_index(doc), get_sentence_word_offsets(doc)
        cues = words.to_word_spans(cues)
        max_length = max((end - start for start, end, _ in cues), default=0)
        votes = []
        for start, end, source_label in words.to_word_spans(read_votes(doc, self.reads[0])):
            if is_veto(source_label):
                continue
            low = max(start - self.left, sentences[bisect_right(sentences, start) - 1])
            high = min(end + self.right, sentences[bisect_left(sentences, end)])
            nearby = cues[bisect_left(cues, (low - max_length,)) : bisect_left(cues, (high,))]
            votes += [(start, end, label) for a, b, label in nearby if low < b <= start or a >= end]
        return words.to_token_spans(votes)

    def _find_cues(self, doc: Doc) -> list[Vote]:
        if doc.lang_ not in self._by_language:
            # A function has no access to its pipeline's tokenizer, so the language's is used.
            nlp = blank(doc.lang_ or "xx")
            index = PhraseIndex[str](nlp, case_sensitive=False, lemmas=self.lemmas)
            index.add(self.cues)
            self._by_language[doc.lang_] = index
        return next(self._by_language[doc.lang_].search([doc]))
