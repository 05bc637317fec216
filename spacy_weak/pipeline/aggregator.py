"""The aggregator component: it reads votes from Docs, and writes its estimator's aggregates."""

import gc
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from itertools import chain, compress, islice
from pathlib import Path
from typing import Any, Self

from spacy.language import Language
from spacy.tokens import Doc
from spacy.training import Example
from spacy.util import minibatch

from ..corpus.readers import read_docs
from ..errors import WeakError
from ..models import migrations
from ..models.estimator import Estimator
from ..task import Output, Task
from ..tokens.aggregate import write_aggregate
from ..tokens.doc_utils import make_bare_copy
from ..tokens.gold import pipe_without_gold
from ..tokens.gold_index import GoldIndex
from ..tokens.sampling import sample_uniformly
from ..tokens.votes import UNCERTAIN_SUFFIX, GoldVotes, Votes, is_source_group
from ..ty import MakeModel, Settings
from .component import Component
from .scoring import Scorer
from .sources.source import Source
from .vote_checks import VoteChecks

# Above this many tokens, fitting uses a uniform sample, so that its memory is bounded.
FIT_TOKENS = 1_500_000

type Corpus = str | Path | Callable[[Language], Iterable[Example]]
type GoldRecords = Iterable[Doc | Example] | Doc | str | Path | None


class Aggregator(Component):
    """Merges the votes of the sources. All that depends on the task is in `task`."""

    format_version = 4

    def __init__(
        self,
        nlp: Language,
        name: str,
        *,
        task: Task,
        label_model: MakeModel,
        labels: Sequence[str],
        label_groups: Mapping[str, Sequence[str]] = frozendict(),
        sources: Sequence[str] | None = None,
        multilabel: bool = False,
        exclusive_labels: Sequence[Sequence[str]] = (),
        scorer: Scorer | None = None,
        **options: Any,
    ) -> None:
        super().__init__(nlp, name)
        self.task, self.labels, self.scorer = task, tuple(labels), scorer
        self.sources = None if sources is None else list(dict.fromkeys(sources))
        settings = Settings(multilabel=multilabel or bool(exclusive_labels), **options)
        if (lowest := min([settings.gamma, *settings.weights.values()])) < 0:
            raise WeakError(f"{name!r}: `weights` and `gamma` can't be negative; got {lowest}.")
        self.estimator = Estimator(
            name,
            task,
            label_model,
            labels,
            label_groups,
            exclusive_labels,
            settings,
            self._get_dependencies,
        )
        self.train_hashes: Sequence[str] = ()  # of the texts whose gold it was fitted on
        self._checks = self._make_checks()
        self._is_fitting = False
        self._position = len(nlp.component_names)
        self._pipelines = [nlp]
        self._searched_groups: set[str] = set()

    # Reading votes.

    def read(self, docs: Sequence[Doc], votes: Votes | None = None) -> Votes:
        """Return the votes of this aggregator's sources, from `votes` or else from `docs`."""
        selected = self.sources
        if selected is None:
            self._find_host_pipelines(docs)
            selected = self._list_pipeline_sources() or None
        if votes is None:
            votes = Votes.from_docs(docs, selected)
        else:
            selected = list(votes.reads) if selected is None else selected
            votes = votes.with_sources([name for name in votes.sources if name in selected])
        return votes.with_instances(self.task.get_instances(docs))

    def list_input_groups(self) -> list[str]:
        return [*(self.sources or ()), *filter(None, [self.task.instance_group])]

    def _list_pipeline_sources(self) -> list[str]:
        components = (component for nlp in self._pipelines for component in nlp.components)
        return [name for name, pipe in components if isinstance(pipe, Source)]

    def _find_host_pipelines(self, docs: Sequence[Doc]) -> None:
        """Find the pipelines that took this component with `add_pipe(source=...)`.

        spaCy does not notify a sourced component, so the live pipelines are searched, once for each
        source whose votes no known pipeline explains.
        """
        for doc in docs:
            if not self._searched_groups.issuperset(doc.spans.data):
                unknown = (
                    doc.spans.keys() - self._searched_groups - {*self._list_pipeline_sources()}
                )
                self._searched_groups.update(doc.spans.data)
                if any(is_source_group(doc.spans[name]) for name in unknown):
                    pipelines = (x for x in gc.get_objects() if issubclass(type(x), Language))
                    hosts = (x for x in pipelines if any(pipe is self for _, pipe in x.components))
                    self._pipelines = list(dict.fromkeys([self.nlp, *hosts]))

    def _get_dependencies(self) -> dict[str, Sequence[str]]:
        components = (component for nlp in self._pipelines for component in nlp.components)
        return {
            name: pipe.depends_on
            for name, pipe in components
            if isinstance(pipe, Source) and pipe.depends_on
        }

    def warn_excluded_sources(self, corpus_sources: Iterable[str]) -> None:
        """Warn about the corpus's sources that do not count because the pipeline has others."""
        pipeline_sources = self._list_pipeline_sources()
        excluded = sorted(set(corpus_sources).difference(pipeline_sources))
        if self.sources is None and pipeline_sources and excluded:
            warnings.warn(
                f"{self.name!r} leaves out the votes of {', '.join(map(repr, excluded))}: they are "
                f"not sources of its pipeline. To count them, list every source in `sources`.",
                stacklevel=3,
            )

    # Gold.

    def index_gold(self, records: GoldRecords) -> tuple[GoldIndex, set[str]]:
        """Return the gold, and the hashes of its texts without votes, for `GoldIndex.join`."""
        if isinstance(records, str | Path):
            records = self._read_corpus(records)
        records = [records] if isinstance(records, Doc) else records or ()
        gold = GoldIndex(records, self.estimator.exclusive_classes)
        if gold.record_count and not gold:
            raise WeakError(
                f"None of the {gold.record_count:,} gold documents has spans or classes. Gold "
                f"spans go in `doc.ents` and gold classes in `doc.cats`."
            )
        return gold, self._find_texts_without_votes(gold)

    def _find_texts_without_votes(self, gold: GoldIndex) -> set[str]:
        votes = Votes.from_docs(
            [text.doc for text in gold.values()],
            self._list_pipeline_sources() or None if self.sources is None else self.sources,
            with_words=False,
        )
        return set(compress(gold, ~self.estimator.get_applied_mask(votes)))

    def make_gold_votes(self, gold: GoldIndex, pending: set[str]) -> GoldVotes | None:
        """Pair the gold with its votes. The sources are run on the texts in `pending`."""
        if pending := pending & gold.keys():
            # Bare copies, because a source that could see the gold would look perfect.
            copies = self._run_upstream([make_bare_copy(gold[key].doc) for key in sorted(pending)])
            if not self.read(copies).sources:
                raise WeakError(
                    f"{len(copies)} gold documents have no votes and are not in the corpus, and "
                    f"the pipeline has no sources to run on them. First: {copies[0][:8].text!r}."
                )
            gold.join(copies, pending)
        texts = gold.get_sorted_texts()
        votes = self.read([text.doc for text in texts])
        gold_votes = self.estimator.make_gold_votes(votes, [text.gold for text in texts])
        if gold_votes is None and any(text.gold for text in texts):
            raise WeakError(
                f"The gold has no document with {self.task.kind}, which {self.name!r} labels."
            )
        return gold_votes

    # Fitting.

    @property
    def needs_fitting(self) -> bool:
        return self.estimator.label_model.needs_fitting

    @property
    def fitted(self) -> bool:
        return self.estimator.label_model.fitted

    def fit(self, docs: Iterable[Doc], *, gold: GoldRecords = None) -> Self:
        """Learn from Docs that the sources have annotated, with the labels in `gold` clamped."""
        if not isinstance(docs, Iterable):
            raise WeakError(f"`fit` takes Docs, not a {type(docs).__name__}.")
        groups: set[str] = set()
        gold_index, pending = self.index_gold(gold)

        def iter_votes() -> Iterator[Votes]:
            for batch, votes in self.read_batches(docs, gold_index, pending):
                if not groups:
                    self.warn_excluded_sources(Votes.from_docs(batch[:1]).sources)
                groups.update(*(doc.spans.data for doc in batch[:100]))
                yield votes

        # `docs` may be `nlp.pipe(...)`, which runs this component: it must pass them through.
        self._is_fitting = True
        try:
            return self.fit_votes(iter_votes(), gold_index, pending, groups)
        finally:
            self._is_fitting = False

    def read_batches(
        self, docs: Iterable[Doc], gold: GoldIndex, pending: set[str]
    ) -> Iterator[tuple[list[Doc], Votes]]:
        """Yield batches of `docs` with their votes, and join the `pending` gold to them."""
        for batch in minibatch(docs, self.nlp.batch_size):
            if not isinstance(batch[0], Doc):
                raise WeakError("`fit` takes Docs with votes, as in `fit(nlp.pipe(texts))`.")
            gold.join(batch, pending)
            yield batch, self.read(batch)

    def fit_votes(
        self,
        batches: Iterable[Votes],
        gold: GoldIndex,
        pending: set[str],
        groups: Collection[str],
        *,
        allow_no_sources: bool = False,
    ) -> Self:
        """Learn from the results of `read` and `index_gold`. `groups` are the span groups."""
        votes, checks = self.sample_checked_votes(batches, groups)
        if not votes.sources and not allow_no_sources:
            raise WeakError(
                f"{self.name!r} finds no votes to learn from. Run the labelling functions on the "
                f"documents first, or name other span groups in `sources`. The documents have: "
                f"{', '.join(sorted(set(groups))) or 'no span groups'}."
            )
        if votes.sources and not len(votes.doc):
            warnings.warn(
                f"{self.name!r} has no votes to learn from: no source fired.", stacklevel=3
            )
        self.estimator.fit(votes, self.make_gold_votes(gold, pending))
        self._checks, self.train_hashes = checks, sorted(gold)
        return self

    def sample_checked_votes(
        self, batches: Iterable[Votes], groups: Iterable[str]
    ) -> tuple[Votes, VoteChecks]:
        """Return the votes to fit on. Raise if the config's sources or labels don't occur."""
        checks = self._make_checks()
        votes, _ = sample_uniformly(map(checks.record_votes, batches), FIT_TOKENS)
        groups = {*groups, *votes.sources}
        if not votes.n_docs:
            raise WeakError(f"There are no documents to fit {self.name!r} on.")
        # A source that `sources` leaves out may keep its weight.
        excluded = groups.difference(self.sources) if self.sources else ()
        checks.pending_sources.difference_update(self.nlp.disabled, excluded)
        checks.validate_corpus(groups)
        return votes, checks

    def initialize(
        self,
        get_examples: Callable[[], Iterable[Example]] | None = None,
        *,
        nlp: Language | None = None,
        corpus: Corpus | None = None,
        gold: Corpus | None = None,
    ) -> None:
        """Fit on a corpus (a path or a reader), or on the examples if they have votes."""
        if corpus is not None:
            docs = self._read_corpus(corpus)
        else:
            docs = (example.reference for example in (get_examples or tuple)())
        head = list(islice(docs, 100))
        has_votes = any(doc.spans for doc in head) and self.read(head).sources
        docs = chain(head, docs)
        if corpus is not None and not has_votes:
            docs = chain.from_iterable(map(self._run_upstream, minibatch(docs, 1000)))
        if corpus is not None or has_votes:
            self.fit(docs, gold=None if gold is None else self._read_corpus(gold))

    def _read_corpus(self, corpus: Corpus) -> Iterator[Doc]:
        if callable(corpus):
            return (example.reference for example in corpus(self.nlp))
        return read_docs(corpus, self.nlp)

    def _run_upstream(self, docs: list[Doc]) -> list[Doc]:
        """Run the components before this one, without letting them see gold."""
        nlp = self._pipelines[-1]
        names = nlp.pipe_names
        downstream = names[names.index(self.name) :] if self.name in names else []
        return pipe_without_gold(nlp, docs, downstream)

    def _make_checks(self) -> VoteChecks:
        settings = self.estimator.settings
        dependencies = chain(settings.dependencies, *settings.dependencies.values())
        named = chain(self.sources or (), settings.weights, dependencies)
        return VoteChecks(self.name, self.estimator.scheme, named)

    # Labelling and scoring.

    def annotate(self, docs: Sequence[Doc], votes: Votes | None = None) -> None:
        if self._is_fitting or not docs:
            return
        self.estimator.require_fit()
        votes = self._checks.record_votes(self.read(docs, votes))
        if (
            self._checks.pending_sources
            or self._checks.unknown_label_counts
            or not self._checks.matched
        ):
            others = set(docs[0].spans) - {*votes.sources, self.name, self.name + UNCERTAIN_SUFFIX}
            self._checks.pending_sources.difference_update(self.nlp.component_names)
            self._checks.validate_batch(others, len(docs), bool(votes.sources))
        self.write_aggregates(docs, votes, self.estimator)

    def write_aggregates(self, docs: Sequence[Doc], votes: Votes, estimator: Estimator) -> None:
        for doc, aggregate in zip(docs, estimator.aggregate(votes, self._position), strict=True):
            write_aggregate(doc, self.name, aggregate)
            self.task.set_annotations(doc, self.name, aggregate)

    def get_output(self) -> Output:
        return Output(
            self.task, self.task.score_key, self.labels, self.name, self.estimator.is_exclusive
        )

    def score(self, examples: Iterable[Example], **options: Any) -> dict[str, Any]:
        examples = [example for example in examples if self.name in example.predicted.spans]
        return self.scorer(examples, component=self) if self.scorer and examples else {}

    # Serialization.

    def get_data(self) -> dict[str, Any]:
        return {**self.estimator.label_model.get_data(), "gold_hashes": list(self.train_hashes)}

    def migrate_data(self, data: dict[str, Any], version: int) -> None:
        (migrations.migrate_format_1, migrations.migrate_format_2, migrations.migrate_format_3)[
            version - 1
        ](data)

    def set_data(self, data: dict[str, Any]) -> None:
        self.train_hashes = data["gold_hashes"]
        if not data["parameters"]:
            return
        if not self.estimator.label_model.accepts(data):
            raise WeakError(
                f"{self.name!r} was fitted with other labels or another model than its "
                f"config now has. Restore the config, or fit it again."
            )
        self.estimator.label_model.set_data(data)
        self._checks.matched, self._checks.pending_sources = True, set()
