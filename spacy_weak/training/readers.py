"""The reader for `weak_tagger` and `weak_textcat`: all examples of one training run."""

import heapq
import random
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import count, cycle
from pathlib import Path

import numpy as np
from spacy.language import Language
from spacy.tokens import Doc
from spacy.training import Example
from spacy.util import registry
from thinc.api import Model

from ..corpus.readers import ReaderOptions, read_docs, read_gold_docs
from ..corpus.shards import Shard, ShardDirectory
from ..errors import WeakError
from ..ml.shim import get_encoder_layers
from ..tokens.doc_utils import make_bare_copy
from ..tokens.sampling import compute_sampling_keys
from .targets import TrainingCorpus, TrainingItem, make_reference

TARGETS_READER = "spacy_weak.Lessons.v1"
DEFAULT_MAX_WORDS = 500_000
_CHUNK_TOKENS = 100
_MAX_SHARDS = 100  # about two million tokens
_MAX_PASSES = 20
_UNPRETRAINED_FACTOR = 4  # a network that is not pretrained needs this many times the words
# Where a sample is taken, a text with no label is this much less likely to be in it. Rare labels
# would otherwise leave too few examples.
_LABELLED_PREFERENCE = 4

type Reader = Callable[[Language], Iterator[Example]]
# A number of words, whether they have a label, and how to make their reference Doc.
type Candidate = tuple[int, bool, Callable[[], Doc]]


@registry.readers(TARGETS_READER)
def make_targets_reader(
    path: Path | None,
    gold: Path | None = None,
    aggregate: str | None = None,
    text_key: str = "text",
    passes: float = 3,
    min_words: int = 60_000,
    max_words: int = DEFAULT_MAX_WORDS,
    gold_weight: int = 4,
    gold_only: bool = False,
) -> Reader:
    """Make a reader of `passes` over an aggregated corpus, each with the gold `gold_weight` times.

    A small corpus is repeated up to `min_words`; a large one is sampled down to `max_words`.
    With `gold_only`, the texts without gold are left out.
    """
    for name, value in (("passes", passes), ("max_words", max_words), ("gold_weight", gold_weight)):
        if value <= 0:
            raise WeakError(f"spacy_weak.Lessons.v1: `{name}` must be > 0; got {value}.")

    def read(nlp: Language) -> Iterator[Example]:
        if path is None:
            raise WeakError("spacy_weak.Lessons.v1 has no `path`. Set it with --paths.train.")
        docs = read_corpus_sample(Path(path), nlp, aggregate)
        corpus = make_training_corpus(docs, nlp, aggregate, gold, text_key)
        weak_items = () if gold_only else corpus.iter_weak_items()
        weak = sample_by_words(_to_candidates(weak_items), max_words)
        known = sample_gold_references(corpus, max_words)
        examples = [Example(make_bare_copy(doc), doc) for doc in weak + known * gold_weight]
        if not (size := sum(map(len, examples))):
            raise WeakError(f"{path} has no text to train on.")
        words = max(passes * size, min(min_words, _MAX_PASSES * size))
        return _repeat_examples(
            examples, min(words, max_words) * (1 if _is_pretrained(nlp) else _UNPRETRAINED_FACTOR)
        )

    return read


@registry.readers("spacy_weak.Nothing.v1")
def make_empty_reader() -> Reader:
    """Make a reader of no examples, so that checkpoints tie and the last becomes model-best.

    A dev set of weak labels would pick the checkpoint that copies the rules best.
    """
    return lambda nlp: iter(())


def make_training_corpus(
    docs: Iterable[Doc], nlp: Language, aggregate: str | None, gold: Path | None, text_key: str
) -> TrainingCorpus:
    """Pair aggregated Docs with the gold at the path `gold`, if there is one."""
    has_gold = gold and str(gold) != "."  # an empty setting becomes the path "."
    gold_docs = read_gold_docs(str(gold), nlp, ReaderOptions(text_key=text_key)) if has_gold else ()
    return TrainingCorpus(docs, aggregate, gold_docs, _CHUNK_TOKENS)


def sample_gold_references(corpus: TrainingCorpus, max_words: int) -> list[Doc]:
    """Return the reference Docs of the gold, whatever the order of its records."""
    return sample_by_words(_to_candidates(corpus.iter_gold_items(canonical_order=True)), max_words)


def read_corpus_sample(
    path: Path, nlp: Language, aggregate: str | None = None, *, with_votes: bool = False
) -> Iterator[Doc]:
    """Yield the Docs with their aggregates; of a shard directory, those of up to `_MAX_SHARDS`
    uniformly spread shards. A shard's votes are slow to unpack, and need `with_votes`."""
    if not ShardDirectory(path).exists():
        yield from read_docs(path, nlp)
        return
    files = ShardDirectory(path).list_files()
    for index in sorted(compute_sampling_keys(np.arange(len(files))).argsort()[:_MAX_SHARDS]):
        shard = Shard.load(files[index], nlp.vocab)
        groups = None if with_votes else shard.list_aggregate_groups(aggregate)
        yield from shard.to_docs(nlp.vocab, groups)


def _is_pretrained(nlp: Language) -> bool:
    models = (getattr(pipe, "model", None) for _, pipe in nlp.pipeline)
    return any(isinstance(model, Model) and get_encoder_layers(model) for model in models)


def _to_candidates(items: Iterable[tuple[Doc, TrainingItem]]) -> Iterator[Candidate]:
    for doc, item in items:
        targets = item.targets
        yield targets.end - targets.start, targets.has_label, partial(make_reference, doc, item)


class WordSampler:
    """Keeps all Docs if they fit in `max_words`, else a random sample, in bounded memory."""

    def __init__(self, max_words: int) -> None:
        self._max_words, self._rng = max_words, random.Random(0)
        self._word_count, self._min_rank, self._indices = 0, float("-inf"), count()
        self._heap: list[tuple[float, int, Doc]] = []

    def add(self, word_count: int, has_label: bool, make_doc: Callable[[], Doc]) -> None:
        rank = -self._rng.random() * (1 if has_label else _LABELLED_PREFERENCE)
        if rank > self._min_rank:
            heapq.heappush(self._heap, (rank, next(self._indices), make_doc()))
            self._word_count += word_count
        while self._word_count > self._max_words and len(self._heap) > 1:
            self._min_rank, _, dropped = heapq.heappop(self._heap)
            self._word_count -= len(dropped)

    def get_docs(self) -> list[Doc]:
        """Return the sample in input order."""
        return [doc for _, _, doc in sorted(self._heap, key=lambda entry: entry[1])]


def sample_by_words(candidates: Iterable[Candidate], max_words: int) -> list[Doc]:
    sampler = WordSampler(max_words)
    for candidate in candidates:
        sampler.add(*candidate)
    return sampler.get_docs()


def _repeat_examples(examples: list[Example], words: float) -> Iterator[Example]:
    random.Random(0).shuffle(examples)  # the last pass may be a partial one
    for example in cycle(examples):
        yield example
        if (words := words - len(example)) <= 0:
            return
