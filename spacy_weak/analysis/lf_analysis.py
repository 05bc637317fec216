"""`Analysis`: one pass over a corpus's votes, which the text, the JSON and the pages present."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from spacy.language import Language
from spacy.tokens import Doc

from ..errors import WeakError
from ..models.estimator import Estimator
from ..tokens.sampling import sample_uniformly
from ..tokens.votes import GoldVotes, Votes
from .aggregation_result import AggregationResult
from .document_suggestions import suggest_documents
from .findings import list_findings
from .formatting import format_analysis
from .lf_statistics import ALL, VoteOverlaps, VoteStatistics, compute_conflict_matrix, compute_ratio
from .phrase_suggestions import AUTO_ENCODER, suggest_phrases
from .reliability import Reliability
from .source_scores import SourceScores

_SUGGESTION_TOKENS = 500_000
_ABLATION_TOKENS = 50_000  # fewer, because the label model is fitted once for each source

type FetchDocs = Callable[[Sequence[int]], list[Doc]]  # takes document indices in ascending order


class Analysis:
    """The statistics, scores, findings and suggestions for a fitted estimator on a corpus.

    batches: the corpus's votes, as the aggregator reads them.
    fetch: loads Docs of the corpus.
    gold: the dev split; `excluded_gold_count` is the number of train texts removed from it.
    ablation: whether `to_dict` fits the label model again without each source.
    observe: is called with the overlaps of each batch.
    allow_no_sources: whether a corpus that no source was applied to is valid.
    """

    def __init__(
        self,
        estimator: Estimator,
        nlp: Language,
        batches: Iterable[Votes],
        fetch: FetchDocs,
        gold: GoldVotes | None = None,
        ablation: bool = False,
        observe: Callable[[VoteOverlaps], None] | None = None,
        excluded_gold_count: int = 0,
        allow_no_sources: bool = False,
    ) -> None:
        self.estimator, self.fetch, self.ablation = estimator, fetch, ablation
        self.nlp, self.excluded_gold_count = nlp, excluded_gold_count
        self.statistics = VoteStatistics(estimator.scheme)
        self.reliability = Reliability(estimator.scheme.labels)
        self.unknown_label_counts: Counter[tuple[str, str]] = Counter()
        self.sources_at_chance: set[str] = set()
        doc_columns, conflict_matrix = [], compute_conflict_matrix(estimator)

        def add_batch(votes: Votes) -> Votes:
            result = AggregationResult(estimator, votes)
            overlaps = VoteOverlaps(result, conflict_matrix)
            conflict_counts = self.statistics.add_batch(overlaps)
            doc_columns.append([votes.lengths, result.compute_uncertainty(), conflict_counts])
            self.reliability.add_batch(result)
            self.unknown_label_counts += result.votes.count_unknown_labels(
                estimator.scheme.vote_labels
            )
            self.sources_at_chance.update(
                *(x.evidence.at_chance for x in result.posteriors if x.evidence)
            )
            if observe:
                observe(overlaps)
            return votes

        self.sample, self.sample_indices = sample_uniformly(
            map(add_batch, batches), _SUGGESTION_TOKENS
        )
        if not (self.statistics.applied or allow_no_sources):
            raise WeakError("The documents have no votes. Run the labelling functions on them.")
        self.lengths, self.uncertainty, self.conflict_counts = np.hstack(
            doc_columns
        )  # each (documents,)
        self.source_scores = gold and SourceScores(estimator, gold, self.statistics.counts.keys())

    def to_dict(self) -> dict[str, Any]:
        """Return the statistics, scores and findings, as docs/api/analysis.md defines them."""
        return self.summarize(self.ablation_f1_changes if self.ablation else {})

    @cached_property
    def ablation_f1_changes(self) -> dict[str, float]:
        """The change in F1 on the gold when each source is left out."""
        if not self.source_scores:
            return {}
        return self.source_scores.run_ablation(sample_uniformly([self.sample], _ABLATION_TOKENS)[0])

    def summarize(self, f1_changes: dict[str, float]) -> dict[str, Any]:
        """Return the data of `to_dict`, with the given results of an ablation."""
        statistics, estimator, scores = self.statistics, self.estimator, self.source_scores
        names, totals, agreements = (
            sorted(statistics.applied),
            statistics.totals,
            statistics.agreements,
        )
        sources: list[dict[str, Any]] = [
            self._summarize_source(x) | {"without": f1_changes.get(x)} for x in names
        ]
        data = {
            "aggregator": estimator.name,
            "kind": estimator.task.kind,
            **{key: totals[key] for key in ("docs", "tokens", "undecided", "unvoted")},
            "unvoted_share": compute_ratio(totals["unvoted"], totals["instances"]),
            "default_label": estimator.task.default_label,
            "labels": {
                label: {
                    "decided": int(statistics.accepted_counts[index]),
                    "coverage": compute_ratio(
                        statistics.covered_counts[index], totals["scored_tokens"]
                    ),
                    "sources": [
                        row["source"]
                        for row in sources
                        if [label] in map(estimator.scheme.get_members, row["labels"])
                    ],
                }
                for index, label in enumerate(estimator.scheme.labels)
            },
            "sources": sources,
            "agreement": [
                [compute_ratio(agreements[name, other], agreements[name, name]) for other in names]
                for name in names
            ],
            "at_chance": sorted(self.sources_at_chance),
            "ignored_votes": [
                [*key, count] for key, count in sorted(self.unknown_label_counts.items())
            ],
            **({"gold_excluded": self.excluded_gold_count} if self.excluded_gold_count else {}),
            "gold": scores
            and {
                "docs": scores.votes.n_docs,
                "labels": scores.reference_count,
                "model": scores.model,
                "majority": scores.majority,
            },
        }
        scored_counts = scores.scored_counts if scores else {}
        return {**data, "findings": list_findings(data, estimator.task.view, scored_counts)}

    def _summarize_source(self, name: str) -> dict[str, Any]:
        scores = self.source_scores.scores if self.source_scores else {}
        labels = {
            label: {
                **self.statistics.get_row(name, label),
                **self.reliability.get_row(name, [label]),
                "confusion": self.reliability.get_confusion(name, label),
                "gold": scores.get((name, label)),
            }
            for source, label in sorted(self.statistics.counts)
            if source == name and label != ALL
        }
        return {
            "source": name,
            "docs": self.statistics.applied[name]["docs"],
            **self.statistics.get_row(name, ALL),
            **self.reliability.get_row(name, list(labels)),
            "gold": scores.get((name, ALL)),
            "labels": labels,
        }

    def suggest_wordings(
        self,
        limit: int = 20,
        *,
        like: str | None = None,
        label: str | None = None,
        encoder: str | None = AUTO_ENCODER,
    ) -> list[dict[str, Any]]:
        """Suggest phrases that no source covers, and that are similar to the accepted labels.

        like: a source. Suggest phrases that it does not cover, and that are similar to its votes.
        label: suggest phrases only for this label.
        encoder: the name or directory of the encoder that compares phrases; "auto" or None.

        Returns up to `limit` dicts with "text", "label", "count" and "example", best first.
        """
        return suggest_phrases(self, limit, like, label, encoder)

    def worth_labelling(self, limit: int = 50) -> list[Doc]:
        """Select up to `limit` distinct documents to annotate, which cover frequent words."""
        return suggest_documents(self, limit)

    def __str__(self) -> str:
        return format_analysis(self.to_dict(), self.estimator.task.view)
