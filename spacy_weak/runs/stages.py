"""Running a pipeline stage by stage, to see what each stage answers and how fast."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from time import perf_counter
from typing import Any

from spacy.language import Language
from spacy.tokens import Doc, Span
from spacy.util import minibatch

from ..analysis.model_selection import END_MODEL, LABEL_MODEL, MAJORITY_VOTE, PIPELINE, Stage
from ..pipeline.aggregator import Aggregator
from ..pipeline.scoring import Predictor
from ..pipeline.sources.examples import ExampleSource
from ..scorer import read_prediction
from ..task import Output, list_tasks
from ..tokens.doc_utils import make_bare_copy
from ..tokens.gold import GOLD_GROUP
from ..tokens.votes import read_votes

# By the key of their output ("ents", "cats", "spans_sc"), and then by name.
type Stages = dict[str, dict[str, Stage]]


def run_stages(nlp: Language, docs: Sequence[Doc], model_alone: bool = True) -> Stages:
    """Plain vote, label model, trained model and whole pipeline, as far as `nlp` has them.

    The pipeline gets copies with no annotation, so it can't see any gold.
    """
    for _, pipe in nlp.pipeline:
        if isinstance(pipe, ExampleSource):
            pipe.embeddings.store = None  # so that the speed is that of new texts
    if docs:  # what is loaded on first use should not count against the speed
        list(_predict_stages(nlp, docs[:1], model_alone))
    stages: Stages = {}
    for batch in minibatch(docs, nlp.batch_size):
        # Of several components with the same kind of output, the last gives the result.
        last = {
            (part.output.key, name): part for name, part in _predict_stages(nlp, batch, model_alone)
        }
        for (key, name), part in last.items():
            stages.setdefault(key, {}).setdefault(name, Stage(part.output)).extend(part)
    return stages


def copy_without_annotations(nlp: Language, doc: Doc) -> Doc:
    """The words, and any votes that an aggregator names but no component casts."""
    copy = Doc(nlp.vocab).from_dict(make_bare_copy(doc).to_dict())  # pipelines differ in vocabulary
    for _, pipe in nlp.pipeline:
        named = pipe.sources if isinstance(pipe, Aggregator) else None
        for source in set(named or ()) - {*nlp.pipe_names, GOLD_GROUP, "sc"}:
            if source in doc.spans:
                copy.spans[source] = [Span(copy, *vote) for vote in read_votes(doc, source)]
    return copy


def _predict_stages(
    nlp: Language, gold_docs: Sequence[Doc], model_alone: bool
) -> Iterator[tuple[str, Stage]]:
    def make_stage(output: Output, docs: list[Doc], seconds: float) -> Stage:
        return Stage(
            output, [read_prediction(output, doc) for doc in docs], seconds, sum(map(len, docs))
        )

    # Tokenizing takes time too, although the Docs' own tokens are used.
    _, tokenizing = _measure_seconds(partial(map, nlp.make_doc), [doc.text for doc in gold_docs])
    docs, seconds, pending = (
        [copy_without_annotations(nlp, doc) for doc in gold_docs],
        tokenizing,
        [],
    )
    for name, pipe in nlp.pipeline:
        if not isinstance(pipe, Aggregator):
            pending.append(name)
            continue
        docs, duration = _run_components(nlp, pending, docs)
        docs, voting = _measure_seconds(partial(_take_plain_vote, pipe), docs)
        output = pipe.get_output()
        yield MAJORITY_VOTE, make_stage(output, docs, seconds + duration + voting)
        docs, merging = _run_components(nlp, [name], docs)
        seconds, pending = seconds + duration + merging, []
        yield LABEL_MODEL, make_stage(output, docs, seconds)

    trained = [name for name in pending if getattr(nlp.get_pipe(name), "is_trainable", False)]
    has_rules = pending != nlp.pipe_names
    docs, duration = _run_components(nlp, pending, docs)
    for output in list_outputs(nlp, pending):
        yield (
            PIPELINE if has_rules or not trained else END_MODEL,
            make_stage(output, docs, seconds + duration),
        )
    if has_rules and trained and model_alone:
        docs, duration = _run_components(
            nlp, trained, [copy_without_annotations(nlp, doc) for doc in gold_docs]
        )
        for output in list_outputs(nlp, trained):
            yield END_MODEL, make_stage(output, docs, tokenizing + duration)


def list_outputs(nlp: Language, names: Iterable[str]) -> list[Output]:
    """Return where these components write their predictions."""
    outputs: list[Output | None] = []
    for name in names:
        if isinstance(pipe := nlp.get_pipe(name), Predictor):
            outputs.append(pipe.get_output())
        else:
            outputs += [task.find_output(nlp, name) for task in list_tasks()]
    return list(filter(None, outputs))


def _take_plain_vote(aggregator: Aggregator, docs: list[Doc]) -> list[Doc]:
    aggregator.write_aggregates(
        docs, aggregator.read(docs), aggregator.estimator.clone(majority=True)
    )
    return docs


def _run_components(nlp: Language, names: list[str], docs: list[Doc]) -> tuple[list[Doc], float]:
    others = [name for name in nlp.pipe_names if name not in names]
    return _measure_seconds(partial(nlp.pipe, disable=others), docs)


def _measure_seconds(
    run: Callable[[list[Any]], Iterable[Doc]], inputs: list[Any]
) -> tuple[list[Doc], float]:
    start_time = perf_counter()
    return list(run(inputs)), perf_counter() - start_time
