"""Finds the matches of a single rule, with a short regex timeout, and renders ETF text."""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

import numpy as np
from spacy.tokens import Doc

from ...errors import WeakError
from ...etf.explain import check_examples
from ...etf.matcher import Matcher
from ...etf.prefilter import fold_case
from ...etf.render import Renderer, check_parsed
from ...etf.tags import get_relation_name
from ...matcher.entries import Entry
from ...matcher.normalization import normalize_text
from ...pipeline.sources.etf_matcher import EtfMatcher
from ...pipeline.sources.gazetteer import Gazetteer
from ...pipeline.sources.source import Source
from ...tokens.doc_utils import get_sentence_offsets
from ...tokens.votes import Vote, Votes, read_votes
from ...util.arrays import Bools
from ..editors.entry_files import EntryFile
from ..editors.rule_files import Rule, RuleFile, make_source
from ..responses import ExampleCheck
from .corpus import LiveCorpus, TextIndex

type RuleFinder = Callable[[Sequence[Doc]], Iterable[Sequence[Vote]]]

_REGEX_TIMEOUT_SECONDS = 1.0  # for one regex on one document
_MAX_PREFILTER_LITERALS = 50  # each takes one pass over the corpus's text
_MAX_ETF_CHARACTERS = 2_000


def make_entry_finder(file: EntryFile, rule: Rule, corpus: LiveCorpus) -> RuleFinder:
    """Return the finder of a phrase, a regex or a token pattern."""
    source, value = make_source(corpus.nlp, file.source, None), file.parse_pattern(rule)
    try:
        source.add([Entry(value, source.label_map.get(rule.label) or rule.label, "The rule")])
    except RecursionError:
        raise WeakError("The rule nests too deeply.") from None
    if file.rule_type == "regex" or not isinstance(value, str):
        source.patterns.timeout = _REGEX_TIMEOUT_SECONDS
    return source.find_batch_votes


def prefilter_for_entry(source: object, rule: Rule, texts: TextIndex) -> Bools:
    """Mask the documents that an entry can match: for a phrase, those with its longest word."""
    is_phrase = isinstance(source, Gazetteer) and not source.lemmas and rule.pattern[0] != "["
    words = re.findall("[a-z]+", normalize_text(rule.pattern, False)) if is_phrase else []
    return texts.find_substring(max(words, key=len, default=""))


def count_phrase_matches(
    file: RuleFile, phrases: Sequence[str], corpus: LiveCorpus, texts: TextIndex
) -> list[int]:
    """Return how often each phrase would match in the corpus, as an entry of the word list."""
    source, counts = make_source(corpus.nlp, file.source, None), Counter[str]()
    source.add(Entry(phrase, str(index), "The phrase") for index, phrase in enumerate(phrases))
    mask = np.any([prefilter_for_entry(source, Rule(x), texts) for x in phrases], axis=0)
    for batch in corpus.split_batches(np.flatnonzero(mask[: texts.corpus_size])):
        with corpus.attach_votes(batch, ()) as docs:
            counts.update(vote[2] for votes in source.find_batch_votes(docs) for vote in votes)
    return [counts[str(index)] for index in range(len(phrases))]


class VoteDifference:
    """Two `RuleFinder`s for a source whose rules have no matches of their own, such as examples.

    The Docs must have the source's saved votes. Call `find_added` first on each batch.
    """

    def __init__(self, edited_source: Source) -> None:
        self._source = edited_source
        self._removed: list[list[Vote]] = []

    def find_added(self, docs: Sequence[Doc]) -> list[list[Vote]]:
        name = self._source.name
        old_votes = [set(read_votes(doc, name)) for doc in docs]
        self._source.annotate(docs)
        pairs = [
            (old, set(read_votes(doc, name))) for old, doc in zip(old_votes, docs, strict=True)
        ]
        self._removed = [sorted(old - new) for old, new in pairs]
        return [sorted(new - old) for old, new in pairs]

    def find_removed(self, docs: Sequence[Doc]) -> list[list[Vote]]:
        return self._removed


class EtfFinder:
    """A `RuleFinder` for the pattern of `source` whose id is `pattern_id`."""

    def __init__(self, source: EtfMatcher, pattern_id: int | None) -> None:
        self.source, self.pattern_id, self.gazetteers = source, pattern_id, source.get_gazetteers()
        patterns = source.matcher.patterns
        selected = [pattern for pattern in patterns if pattern.id == pattern_id]
        self.labels = [label for pattern in selected for label in pattern.labels]
        required = patterns if any(pattern.embedded for pattern in selected) else selected
        self.matcher = Matcher(
            source.name, relations=source.matcher.relations, timeout=_REGEX_TIMEOUT_SECONDS
        )
        self.matcher.add([pattern.to_dict() for pattern in required], {})

    def __call__(self, docs: Sequence[Doc]) -> Iterator[list[Vote]]:
        for doc in docs:
            votes = []
            for match in self.matcher(doc, self.gazetteers):
                if match.pattern == self.pattern_id:
                    votes += match.mentions
                    votes += [
                        (0, len(doc), x) for x in match.textless_labels if self.source.whole_text
                    ]
            yield [(a, b, self.source.label_map.get(label) or label) for a, b, label in votes]

    def check_examples(self, corpus: LiveCorpus) -> list[ExampleCheck]:
        """Run the pattern on its examples and counter-examples, as `spacy weak etf` does."""
        parse = partial(_parse_text, self.source, corpus)
        return [
            ExampleCheck(text=result.text, error=result.error_message)
            for result in check_examples(
                self.matcher, parse, self.gazetteers, self.source.whole_text
            )
            if result.pattern == self.pattern_id
        ]

    def prefilter_docs(self, texts: TextIndex, votes: Votes) -> Bools:
        """Mask the documents that contain the words which the pattern requires.

        The matcher's own prefilter is more selective, but takes a second on a million tokens.
        """
        prefilter, mask = self.matcher.prefilter, np.ones(len(texts.docs), dtype=bool)
        pairs = (pair for pairs in prefilter.required_masks.values() for pair in pairs)
        required_bits = next((bits for pattern, bits in pairs if pattern.id == self.pattern_id), 0)
        literals = list(prefilter.automaton.items()) if required_bits else []
        if not required_bits or len(literals) > _MAX_PREFILTER_LITERALS:
            return mask
        names = [*texts.list_values("TAG", "POS", "DEP", "ENT_TYPE"), *votes.sources, *votes.labels]
        tags = fold_case(" ".join([*names, *map(get_relation_name, names)]))
        for bit in (1 << i for i in range(required_bits.bit_length()) if required_bits >> i & 1):
            words = [literal.strip() for literal, bits in literals if bits & bit]
            if words and all(word.isalpha() and word not in tags for word in words):
                mask &= np.any(list(map(texts.find_substring, words)), axis=0)
        return mask


def render_sentence_etf(source: EtfMatcher, doc: Doc, token: int) -> str:
    """Render the sentence at `token`. `doc` must have the span groups that `source` reads."""
    if not doc.has_annotation("DEP"):
        return ""
    sentence = bisect_right(get_sentence_offsets(doc), token) - 1
    return Renderer(doc, source.matcher.relations, source.reads).render_etf(sentence).text


def render_text_etf(source: EtfMatcher, corpus: LiveCorpus, text: str) -> str:
    """Parse `text`, and render each of its sentences on one line."""
    check_parsed(doc := _parse_text(source, corpus, text), "ETF")
    return "\n".join(render_sentence_etf(source, doc, x) for x in get_sentence_offsets(doc)[:-1])


def _parse_text(source: EtfMatcher, corpus: LiveCorpus, text: str) -> Doc:
    """Run the base model, and the sources that `source` reads."""
    if len(text) > _MAX_ETF_CHARACTERS:
        raise WeakError(
            f"The text must have at most {_MAX_ETF_CHARACTERS:,} characters; got {len(text):,}."
        )
    nlp = corpus.nlp
    with corpus.lock:
        doc = nlp(text, disable=[name for name in nlp.pipe_names if name not in corpus.plan.base])
        for name in filter(corpus.sources.__contains__, source.reads):
            corpus.sources[name](doc)
    return doc
