"""A pipeline together with a corpus that has its votes, for aggregation and analysis."""

import tempfile
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any, cast

from spacy.language import Language
from spacy.tokens import Doc

from ..corpus.readers import read_docs, read_gold_docs
from ..corpus.shards import Shard, ShardDirectory
from ..errors import WeakError, format_suggestion
from ..pipeline.aggregator import Aggregator
from ..tokens.votes import Votes
from ..util.cache import hash_values
from .executor import RunOptions, run_corpus
from .plan import make_plan
from .shard_builder import GOLD_ISOLATED


def get_final_aggregator(nlp: Language, name: str | None = None) -> Aggregator:
    """Return the aggregator called `name`, or by default the pipeline's last."""
    aggregators = {key: pipe for key, pipe in nlp.pipeline if isinstance(pipe, Aggregator)}
    if not aggregators:
        raise WeakError(
            "The pipeline has no aggregator. End it with weak_hmm for spans, or with "
            "weak_naive_bayes for classes. `spacy weak apply` runs a trained model."
        )
    if name is not None and name not in aggregators:
        raise WeakError(
            f"The pipeline has no aggregator {name!r}. {format_suggestion(name, aggregators)}"
        )
    return aggregators[name or list(aggregators)[-1]]


def list_voting_components(nlp: Language, keep_fitted: bool = False) -> list[str]:
    """Return the components' names up to the trailing aggregators.

    With `keep_fitted`, omit only the trailing aggregators that are not fitted.
    """
    names = nlp.pipe_names
    while names and isinstance(last := nlp.get_pipe(names[-1]), Aggregator):
        if keep_fitted and last.fitted:
            break
        names = names[:-1]
    return names


class Session:
    """A pipeline, its aggregator, and a cache of its votes. `cache=None` uses a temporary one.

    After an edit, load the pipeline again and start a new session on the same cache.
    """

    def __init__(
        self, nlp: Language, aggregator: Aggregator, options: RunOptions, cache: Path | None
    ) -> None:
        self.nlp, self.aggregator, self.options = nlp, aggregator, options
        if (
            cache is None or options.reader_options.is_partial
        ):  # a subset must not replace the whole corpus
            # A cluster's workers can access the working directory, but not the local /tmp.
            self._temporary_directory = tempfile.TemporaryDirectory(
                prefix=".spacy-weak-", dir="." if options.workers.scheduler else None
            )
            cache = Path(self._temporary_directory.name, "corpus")
        self.cache = cache
        self.skipped: list[dict[str, Any]] = []
        self.misaligned_count = 0

    def annotate_corpus(self, corpus: Path) -> ShardDirectory:
        """Return `corpus` if its votes are up to date. Otherwise annotate it into the cache."""
        return self._update_votes(corpus, self.cache, self.options)

    def load_gold_docs(self, corpus: Path) -> list[Doc]:
        """Return the gold Docs of `corpus` with the sources' votes.

        They get no votes if the aggregator reads external span groups that no gold Doc has. The
        votes are then taken from the matching Docs of the annotated corpus.
        """
        reader_options = self.options.reader_options.to_gold_options()
        if next(read_gold_docs(corpus, self.nlp, reader_options), None) is None:
            return []
        if external_groups := set(self.aggregator.sources or ()) - set(self.nlp.component_names):
            docs = list(read_gold_docs(corpus, self.nlp, reader_options))
            if all(external_groups.isdisjoint(doc.spans) for doc in docs):
                for doc, name in product(docs, self.nlp.component_names):
                    doc.spans.pop(name, None)  # these votes may be from another version
                return docs
        cache = self.cache.resolve()
        cache = cache.with_name(f"{cache.name}-gold-{hash_values(str(corpus))[:6]}")
        options = replace(self.options, reader_options=reader_options, is_gold=True)
        return list(read_docs(self._update_votes(corpus, cache, options).path, self.nlp))

    def _update_votes(self, corpus: Path, cache: Path, options: RunOptions) -> ShardDirectory:
        names, directory = list_voting_components(self.nlp), ShardDirectory(corpus)
        stored = directory.read_manifest()["made_by"] if directory.exists() else {}
        if stored.keys() >= {GOLD_ISOLATED, *names} and not options.reader_options.is_partial:
            plan = make_plan(self.nlp, names)
            expected = plan.base_fingerprints | plan.downstream
            if all(expected.values()) and expected.items() <= stored.items():
                return directory
        summary = run_corpus(self.nlp, names, corpus, cache, options)
        self.skipped += summary.skipped
        self.misaligned_count += summary.misaligned_count
        return ShardDirectory(cache)

    def read_votes(self, directory: ShardDirectory, aggregator: Aggregator) -> Iterator[Votes]:
        """Yield the votes that `aggregator` reads from each shard."""
        task = aggregator.task
        for shard in directory.iter_shards(self.nlp.vocab):
            docs = (
                shard.to_docs(self.nlp.vocab, [task.instance_group or ""])
                if task.needs_docs
                else []
            )
            yield aggregator.read(docs, shard.votes)

    def fetch_docs(self, directory: ShardDirectory, doc_indices: Sequence[int]) -> list[Doc]:
        """Return the Docs at the ascending `doc_indices` of the corpus."""
        docs: list[Doc] = []
        offset, vocab = 0, self.nlp.vocab
        for file, doc_count in zip(
            directory.list_files(), directory.read_manifest()["sizes"], strict=True
        ):
            if selected := doc_indices[len(docs) : bisect_left(doc_indices, offset + doc_count)]:
                docs += Shard.load(file, vocab).to_docs(vocab, None, [i - offset for i in selected])
            offset += doc_count
        return docs

    def fit_aggregators(
        self, directory: ShardDirectory, gold_path: str = "", refit: bool = False
    ) -> list[str]:
        """Fit the trailing aggregators, and return the names of those that this call fitted.

        A fitted aggregator is fitted again only with `refit` or gold. Only `self.aggregator` gets
        the gold.
        """
        first_votes, fitted_names = next(directory.iter_shards(self.nlp.vocab)).votes, []
        for name in self.nlp.pipe_names[len(list_voting_components(self.nlp)) :]:
            pipe = cast(Aggregator, self.nlp.get_pipe(name))
            # A project may have no source yet, and train on its gold alone.
            is_empty = not first_votes.sources and pipe.sources is None
            gold_docs = (
                self.load_gold_docs(Path(gold_path))
                if gold_path and pipe is self.aggregator and not is_empty
                else []
            )
            pipe.warn_excluded_sources(first_votes.reads)
            if refit or gold_docs or not pipe.fitted:
                gold_index, pending = pipe.index_gold(gold_docs)
                gold_index.join(read_docs(directory.path, self.nlp), pending)
                batches = self.read_votes(directory, pipe)
                pipe.fit_votes(
                    batches, gold_index, pending, first_votes.sources, allow_no_sources=is_empty
                )
                fitted_names.append(name)
        return fitted_names
