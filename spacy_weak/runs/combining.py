"""Rules, label model and trained model as one pipeline."""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from itertools import product
from pathlib import Path

from spacy.language import Language
from spacy.tokens import Doc

from ..corpus.readers import read_docs
from ..corpus.shards import Shard
from ..errors import WeakError
from ..pipeline.aggregator import FIT_TOKENS, Aggregator
from ..pipeline.end_model import EndModel
from ..pipeline.sources.source import Source
from ..tokens.gold_index import GoldIndex, GoldText
from ..tokens.sampling import sample_uniformly
from ..tokens.votes import Votes
from ..training.fine_tuning import assign_folds
from ..training.readers import WordSampler, read_corpus_sample

_FITTING_WORDS = 30_000


def list_remote_sources(nlp: Language) -> list[str]:
    """The sources that send texts to another machine. Each says so by its attribute `remote`."""
    return [name for name, pipe in nlp.components if isinstance(pipe, Source) and pipe.remote]


def add_combined_model(
    nlp: Language,
    aggregator: Aggregator,
    model: Language,
    corpus: Path,
    disabled_sources: Iterable[str],
    gold_docs: Iterable[Doc] = (),
) -> None:
    """Add `model`'s component to the labeller `nlp`, and after it a combiner of the two.

    The combiner is fitted on `corpus`, which `nlp` has aggregated, and on `gold_docs`. The label
    model is refitted with that gold. `disabled_sources` are disabled in `nlp`.
    """
    name, end_model = _get_end_model(model)
    gold_index, pending = aggregator.index_gold(gold_docs)
    docs, votes = _sample_corpus(aggregator, corpus, gold_index, pending)
    if not docs:
        raise WeakError(f"{corpus} has no text.")
    has_same_task = end_model.get_output().task.kind == aggregator.task.kind
    if not has_same_task or not {*end_model.labels} <= {*aggregator.labels}:
        raise WeakError(f"{name!r} was not trained on {aggregator.name!r}. Train it again.")
    disabled_sources = _disable_sources(nlp, list(disabled_sources))
    has_sources = any(isinstance(pipe, Source) for _, pipe in nlp.pipeline) or (
        not disabled_sources and aggregator.read(docs).sources
    )
    gold = {}
    if has_sources and gold_index:
        gold = _cross_fit_label_model(aggregator, votes, gold_index, pending, disabled_sources)
    if disabled_sources or gold:
        _remove_votes(docs, disabled_sources)
        docs = list(aggregator.pipe(docs))
    with warnings.catch_warnings():
        if not model.vocab.vectors.size:  # then it can't matter that the base model has some
            warnings.filterwarnings("ignore", r"\[W113\]")
        nlp.add_pipe(name, source=model)
    if has_sources and (combiner := aggregator.task.add_combiner(nlp, aggregator.name, name)):
        combiner.fit(end_model.pipe(docs))
        if keys := end_model.annotate_out_of_fold({key: text.doc for key, text in gold.items()}):
            combiner.fit_gold([gold[key] for key in keys])


def _disable_sources(nlp: Language, names: list[str]) -> list[str]:
    """Disable the sources `names`. Return them, and the sources that read their votes."""
    for source, pipe in nlp.pipeline:
        if source in names:
            nlp.disable_pipe(source)  # not removed: other sources' settings may name it
        elif isinstance(pipe, Source) and not set(names).isdisjoint(pipe.reads):
            names = [*names, source]
    return names


def _remove_votes(docs: Iterable[Doc], sources: Sequence[str]) -> None:
    for doc, source in product(docs, sources):
        doc.spans.pop(source, None)


def _sample_corpus(
    aggregator: Aggregator, corpus: Path, gold: GoldIndex, pending: set[str]
) -> tuple[list[Doc], Votes]:
    """Return the Docs for the combiner and the votes for the label model, in one pass that also
    joins the `pending` gold. With gold it reads every shard, as `aggregate --gold` does."""
    nlp, sampler = aggregator.nlp, WordSampler(_FITTING_WORDS)
    docs = read_docs(corpus, nlp) if gold else read_corpus_sample(corpus, nlp, with_votes=True)

    def iter_votes() -> Iterator[Votes]:
        for batch, votes in aggregator.read_batches(docs, gold, pending):
            for doc in filter(len, batch):
                sampler.add(len(doc), True, lambda: doc)  # noqa: B023  (called at once)
            yield votes

    votes, _ = sample_uniformly(iter_votes(), FIT_TOKENS)
    sample = sampler.get_docs()
    # Copies, because the gold texts' Docs get out-of-fold annotations. `Doc.copy` can fail on an
    # empty span.
    return Shard.from_docs(sample).to_docs(nlp.vocab) if gold and sample else sample, votes


def _cross_fit_label_model(
    aggregator: Aggregator,
    votes: Votes,
    gold: GoldIndex,
    pending: set[str],
    disabled_sources: Sequence[str],
) -> dict[str, GoldText]:
    """Refit the label model with the gold, and return the gold texts by hash. Each of their Docs
    has the aggregate of a label model that was fitted without its fold."""
    gold_votes = aggregator.make_gold_votes(gold, pending)
    texts = {key: gold[key] for key in sorted(gold) if aggregator.task.has_gold(gold[key].gold)}
    _remove_votes([text.doc for text in texts.values()], disabled_sources)
    folds = assign_folds(list(texts))
    for fold in set(folds.values()):
        held_out = [texts[key].doc for key in texts if folds[key] == fold]
        others = [texts[key] for key in texts if folds[key] != fold]
        estimator = aggregator.estimator.clone()
        other_votes = aggregator.read([text.doc for text in others])
        estimator.fit(votes, estimator.make_gold_votes(other_votes, [x.gold for x in others]))
        aggregator.write_aggregates(held_out, aggregator.read(held_out), estimator)
    aggregator.estimator.fit(votes, gold_votes)
    aggregator.train_hashes = sorted(gold)
    return texts


def _get_end_model(model: Language) -> tuple[str, EndModel]:
    results = [(name, pipe) for name, pipe in model.pipeline if isinstance(pipe, EndModel)]
    if len(results) != 1 or len(model.pipeline) != 1:
        raise WeakError(
            f"The model has to be one weak_tagger or weak_textcat, as the step `train` leaves it. "
            f"It has: {', '.join(model.pipe_names) or 'no component'}."
        )
    return results[0]
