"""The predictions and statistics for one version of the rules and the gold."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from ...analysis.lf_analysis import Analysis
from ...analysis.lf_statistics import VoteOverlaps
from ...errors import WeakError
from ...models.estimator import Estimator
from ...pipeline.aggregator import FIT_TOKENS, Aggregator
from ...pipeline.scoring import collect_train_hashes
from ...runs.project import Split
from ...tokens.gold import Gold
from ...tokens.gold_index import GoldIndex
from ...tokens.sampling import sample_uniformly
from ...tokens.votes import GoldVotes, Votes
from ...util.arrays import Ints
from ..pages import make_summary
from ..regions import FacetQuery, Regions
from .corpus import LiveCorpus, ReportProgress, TextIndex

_BATCH_TOKENS = 100_000


class Snapshot:
    """An analysis of the corpus. `train_gold` and `dev_gold` are keyed by document index."""

    def __init__(
        self,
        corpus: LiveCorpus,
        texts: TextIndex,
        aggregator: Aggregator,
        gold: Mapping[Split, GoldIndex],
        report_progress: ReportProgress,
    ) -> None:
        self.corpus, self.texts, self.aggregator = corpus, texts, aggregator
        train_hashes = gold["train"].keys() or collect_train_hashes([aggregator])
        dev = gold["dev"].as_dev_split(train_hashes)
        self.train_gold, self.dev_gold = (
            dict(
                sorted(
                    (texts.index_by_key[key], text.gold)
                    for key, text in gold_index.items()
                    if aggregator.task.has_gold(text.gold) and key in texts.index_by_key
                )
            )
            for gold_index in (gold["train"], dev)
        )
        report_progress("Fitting the label model")
        self.estimator = self.fit_estimator(corpus)
        batches = corpus.split_batches(np.arange(texts.corpus_size), _BATCH_TOKENS)
        vote_batches = [
            corpus.select_docs(doc_indices).read_votes(aggregator) for doc_indices in batches
        ]
        self.workflow_error = _find_workflow_error(aggregator, vote_batches, corpus.votes.sources)
        self._regions: list[tuple[Ints, Regions]] = []

        def add_regions(overlaps: VoteOverlaps) -> None:
            batch_index = len(self._regions)
            report_progress(f"Labelling the corpus: {batch_index / len(vote_batches):.0%}")
            self._regions.append(
                (batches[batch_index], Regions(overlaps, vote_batches[batch_index]))
            )

        self.analysis = Analysis(
            self.estimator,
            corpus.nlp,
            vote_batches,
            lambda doc_indices: [texts.docs[doc_index] for doc_index in doc_indices],
            self._make_gold_votes(corpus, self.dev_gold),
            observe=add_regions,
            excluded_gold_count=dev.excluded_count,
            allow_no_sources=not corpus.sources and aggregator.sources is None,
        )
        self.summary = make_summary(self.analysis.to_dict(), self.estimator)

    def fit_estimator(self, corpus: LiveCorpus) -> Estimator:
        """Fit the label model on `corpus`, as `spacy weak aggregate` would."""
        gold = self._make_gold_votes(corpus, self.train_gold)
        if self.aggregator.fitted and not gold:
            return self.aggregator.estimator
        votes = corpus.select_docs(np.arange(self.texts.corpus_size)).read_votes(self.aggregator)
        return self.aggregator.estimator.clone().fit(sample_uniformly([votes], FIT_TOKENS)[0], gold)

    def _make_gold_votes(self, corpus: LiveCorpus, gold: Mapping[int, Gold]) -> GoldVotes | None:
        if not gold:
            return None
        votes = corpus.select_docs(np.array(list(gold))).read_votes(self.aggregator)
        return self.aggregator.estimator.make_gold_votes(votes, list(gold.values()))

    def find_matches(self, query: FacetQuery) -> Ints:
        """Return the document index of each match of `query` in the corpus."""
        return np.concatenate(
            [indices[regions.find_matches(query)[0]] for indices, regions in self._regions]
        )

    @cached_property
    def ablation_summary(self) -> dict[str, Any]:
        """The summary, with the change in F1 when each source is removed."""
        data = self.analysis.summarize(self.analysis.ablation_f1_changes)
        return make_summary(data, self.estimator)


def _find_workflow_error(
    aggregator: Aggregator, vote_batches: list[Votes], groups: Sequence[str]
) -> str | None:
    """Return the error of `spacy weak aggregate`. The page stays usable, so that it can fix it."""
    try:
        if not aggregator.fitted:
            aggregator.sample_checked_votes(vote_batches, groups)
    except WeakError as error:
        return str(error)
    return None
