"""`analyze` and its report: one HTML file with corpus statistics and a sample of documents."""

import json
from collections.abc import Iterable
from html import escape
from pathlib import Path

import numpy as np
from spacy.tokens import Doc
from spacy.util import minibatch

from ..analysis.lf_analysis import Analysis, FetchDocs
from ..models.estimator import validate_aggregator
from ..pipeline.aggregator import Aggregator, GoldRecords
from ..pipeline.scoring import collect_train_hashes, list_predictors
from ..tokens.sampling import compute_sampling_keys
from ..tokens.votes import Votes
from ..util.arrays import Ints
from ..util.atomic import write_atomically
from .document_views import MAX_EXCERPT_TOKENS, DocumentBatch
from .pages import make_summary, render_page
from .responses import DocumentView

# Each limit applies once to the corpus sample, and once to the gold documents.
_MAX_DOCS, _MAX_TOKENS = 900, 40_000
_MAX_BYTES = 4_000_000


def analyze(
    aggregator: Aggregator, docs: Iterable[Doc], *, gold: GoldRecords = None, ablation: bool = True
) -> Report:
    """Analyze annotated Docs. `gold` is as in `fit`; `ablation` refits without each source."""
    validate_aggregator(aggregator)
    doc_list = list(docs)
    return Report(
        aggregator,
        map(aggregator.read, minibatch(doc_list, 5_000)),
        lambda doc_indices: [doc_list[index] for index in doc_indices],
        gold=doc_list if gold is docs else gold,
        corpus=doc_list,
        ablation=ablation,
    )


class Report(Analysis):
    """An analysis that renders as HTML. Gold without votes is joined to its text in `corpus`."""

    def __init__(
        self,
        aggregator: Aggregator,
        batches: Iterable[Votes],
        fetch_docs: FetchDocs,
        *,
        gold: GoldRecords = None,
        corpus: Iterable[Doc] = (),
        ablation: bool = False,
    ) -> None:
        self.aggregator, estimator = aggregator, aggregator.estimator
        gold_index, pending = aggregator.index_gold(gold)
        predictors = [aggregator, *list_predictors(aggregator.nlp)]
        dev = gold_index.as_dev_split(collect_train_hashes(predictors))
        pending &= dev.keys()
        dev.join(corpus, pending)
        gold_votes = aggregator.make_gold_votes(dev, pending)
        self._gold_texts = [x for x in dev.get_sorted_texts() if estimator.task.has_gold(x.gold)]
        super().__init__(
            estimator,
            aggregator.nlp,
            batches,
            fetch_docs,
            gold_votes,
            ablation,
            excluded_gold_count=dev.excluded_count,
        )

    def to_html(self) -> str:
        """Render the report as a self-contained HTML page."""
        views, gold_views = self._make_sample_views(), self._make_gold_views()
        sample_count, index_by_key = len(views), {x["key"]: i for i, x in enumerate(views)}
        for view in gold_views:
            # Gold with its own tokens or votes must not change the counts on the corpus.
            index = index_by_key.get(view["key"])
            if index is not None and _has_same_votes(views[index], view):
                views[index] = view
            else:
                views.append(view)
        payload = {
            "summary": make_summary(self.to_dict(), self.estimator),
            "sample_count": sample_count,
            "gold_count": len(gold_views),
            "docs": views,
            "suggestions": self.suggest_wordings(encoder=None),
        }
        return render_page(f"Labelling report: {self.aggregator.name}", payload)

    def save_report(self, path: str | Path) -> None:
        """Write the HTML report to `path`, atomically."""
        with write_atomically(Path(path)) as file:
            file.write_text(self.to_html(), encoding="utf-8")

    def _repr_html_(self) -> str:
        """Render the report in a sandboxed iframe, which isolates it from the notebook."""
        # In a single-quoted attribute, the JSON's many double quotes need no escaping.
        page = escape(self.to_html(), quote=False).replace("'", "&#x27;")
        style = "width:100%;height:800px;border:0"
        return f"""<iframe sandbox="allow-scripts" style="{style}" srcdoc='{page}'></iframe>"""

    def _make_sample_views(self) -> list[DocumentView]:
        """Interleave evenly spaced documents, the most uncertain and those with most conflicts."""
        uniform_order = compute_sampling_keys(
            np.arange(len(self.lengths))
        ).argsort()  # so is every prefix
        priorities = self.uncertainty, self.conflict_counts / np.sqrt(self.lengths + 10)
        orders = [uniform_order, *(np.argsort(-x, kind="stable") for x in priorities)]
        doc_indices, size = _limit_docs(np.column_stack(orders)[:_MAX_DOCS].ravel(), self.lengths)
        docs = self.fetch(sorted(doc_indices))
        batch = DocumentBatch(self.estimator, docs, self.aggregator.read(docs))
        return _limit_bytes(batch.make_views([0] * len(docs), [size] * len(docs)), doc_indices)

    def _make_gold_views(self) -> list[DocumentView]:
        """Prefer the documents on which the label model has an error."""
        if not self.source_scores:
            return []
        votes = self.source_scores.votes
        docs, golds = zip(*self._gold_texts, strict=True)
        regions = DocumentBatch(self.estimator, docs, votes, golds).regions
        error_docs = np.unique(regions.find_matches({"gold": ["mistake"]})[0])
        order = np.concatenate([error_docs, np.arange(votes.n_docs)])
        doc_indices, size = _limit_docs(order, votes.lengths)
        batch = DocumentBatch(
            self.estimator,
            [docs[index] for index in sorted(doc_indices)],
            votes.select_docs(np.isin(np.arange(votes.n_docs), doc_indices)),
            [golds[index] for index in sorted(doc_indices)],
        )
        count = len(doc_indices)
        return _limit_bytes(batch.make_views([0] * count, [size] * count), doc_indices)


def _has_same_votes(first: DocumentView, second: DocumentView) -> bool:
    """Return True if both excerpts have the same words, and the same votes in any order."""
    first_votes, second_votes = (sorted(map(str, view["votes"])) for view in (first, second))
    return first["words"] == second["words"] and first_votes == second_votes


def _limit_docs(order: Ints, lengths: Ints) -> tuple[list[int], int]:
    """Return the first document indices of `order` within the limits, and the excerpt size."""
    doc_indices = list(dict.fromkeys(order.tolist()))[:_MAX_DOCS]
    size = max(MAX_EXCERPT_TOKENS, _MAX_TOKENS // len(doc_indices))
    doc_lengths: Ints = lengths[doc_indices]
    token_counts = np.minimum(doc_lengths, size).cumsum()
    return doc_indices[: token_counts.searchsorted(_MAX_TOKENS, "right")], size


def _limit_bytes(views: list[DocumentView], doc_indices: list[int]) -> list[DocumentView]:
    """Drop views from the end of `doc_indices` to fit `_MAX_BYTES`. `views` is in corpus order."""
    by_index = dict(zip(sorted(doc_indices), views, strict=True))
    sizes = np.cumsum([len(json.dumps(by_index[i], separators=(",", ":"))) for i in doc_indices])
    count = max(int(sizes.searchsorted(_MAX_BYTES)), 1)
    return [by_index[index] for index in sorted(doc_indices[:count])]
