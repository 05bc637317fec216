"""What `evaluate` prints, and the JSON that it writes. Pipelines come by their names."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from spacy.language import Language
from spacy.scorer import Scorer
from spacy.tokens import Doc
from spacy.training import Example

from ..analysis.model_selection import (
    END_MODEL,
    GOLD_ALONE,
    LABEL_MODEL,
    PIPELINE,
    STAGES,
    PredictionDiff,
    StageComparison,
    format_label_scores,
)
from ..corpus.readers import ReaderOptions, read_docs, read_gold_docs
from ..errors import WeakError
from ..pipeline.scoring import collect_train_hashes, list_predictors
from ..scorer import validate_dev_labels
from ..tokens.gold_index import GoldIndex
from ..tokens.sampling import compute_sampling_keys
from .stages import Stages, list_outputs, run_stages

_READ_WORDS, _COMPARED_WORDS = 200_000, 20_000

type Result = tuple[list[str], dict[str, Any]]


def read_dev_gold(
    pipelines: dict[str, Language], path: Path, options: ReaderOptions, train_paths: Sequence[str]
) -> GoldIndex:
    """Read the gold, without the texts that a pipeline has learned from or `train_paths` has."""
    nlp, *_ = pipelines.values()
    results = {output.key: output for output in list_outputs(nlp, nlp.pipe_names)}.values()
    exclusive_labels = [label for x in results if x.is_exclusive for label in x.labels]
    # A project's text key may fit only its texts.
    records = read_docs(path, nlp, **vars(replace(options, text_key_optional=True)))
    predictors = [pipe for pipeline in pipelines.values() for pipe in list_predictors(pipeline)]
    train_hashes = collect_train_hashes(predictors)
    for train_path in filter(None, train_paths):
        train_hashes.update(GoldIndex(read_gold_docs(train_path, nlp, options)))
    gold = GoldIndex(records, exclusive_labels)
    if not any(x.task.has_gold(text.gold) for x in results for text in gold.values()):
        raise WeakError(f"{path} has no gold of the kind that the pipeline predicts.")
    labels = {label for predictor in predictors for label in predictor.get_output().labels}
    for output in results:
        validate_dev_labels(output, gold, {*output.labels, *labels})
    return gold.as_dev_split(train_hashes)


def evaluate_on_gold(
    pipelines: dict[str, Language], gold: GoldIndex, gold_only_model: Language | None = None
) -> Result:
    """The JSON has the first pipeline's scores under spaCy's keys, and the rest in "stages"."""
    nlp, *_ = pipelines.values()
    texts = gold.get_sorted_texts()
    docs = [text.doc for text in texts]
    results = _run_pipelines(pipelines, docs)
    lines = [f"Read {len(docs):,} gold documents."]
    scores: dict[str, Any] = {}
    gold_only_stages = run_stages(gold_only_model, docs) if gold_only_model else {}
    for key, stages in _merge_stages(results.values()).items():
        if END_MODEL in gold_only_stages.get(key, {}):
            stages[GOLD_ALONE] = gold_only_stages[key][END_MODEL]
        comparison, result = (
            StageComparison(stages, texts),
            _get_final_stage(next(iter(results.values()))[key]),
        )
        if not (result_scores := comparison.scores[result]).text_count:
            continue
        scores |= {**result_scores.to_dict(), "speed": stages[result].speed}
        scores |= {"text_count": result_scores.text_count, "margin": comparison.compute_margin()}
        scores.setdefault("stages", {})[key] = comparison.to_dict()
        lines += [
            f"The {result}, by label:",
            format_label_scores(result_scores),
            comparison.format_scores(),
        ]
        if {LABEL_MODEL, END_MODEL, PIPELINE} <= stages.keys():
            paths = {
                _get_final_stage(entry[key]): name
                for name, entry in results.items()
                if key in entry
            }
            lines.append(comparison.format_recommendation(paths))
            scores["ship"] = comparison.select_best_stage()
    tokens = Scorer.score_tokenization([Example(nlp.make_doc(doc.text), doc) for doc in docs])
    return lines, tokens | scores


def compare_without_gold(
    pipelines: dict[str, Language], texts: Path, reader_options: ReaderOptions
) -> Result:
    docs = _sample_docs(read_docs(texts, next(iter(pipelines.values())), **vars(reader_options)))
    if not docs:
        raise WeakError(f"{texts} has no text.")
    lines = [f"There is no gold, so nothing is scored. Compared on {len(docs):,} documents."]
    counts = {}
    for key, stages in _merge_stages(_run_pipelines(pipelines, docs).values()).items():
        if {LABEL_MODEL, END_MODEL} <= stages.keys():
            diff = PredictionDiff(stages, docs)
            lines.append(diff.format_counts())
            counts[key] = diff.to_dict()
    if not counts:
        raise WeakError(
            "Without gold, `evaluate` compares a trained model with its rules. Name the model, "
            "and give the labeller as --beside."
        )
    return lines, {"stages": counts}


def _run_pipelines(pipelines: dict[str, Language], docs: Sequence[Doc]) -> dict[str, Stages]:
    results: dict[str, Stages] = {}
    for name, nlp in pipelines.items():
        scored = any(END_MODEL in stages for entry in results.values() for stages in entry.values())
        results[name] = run_stages(nlp, docs, model_alone=not scored)
    return results


def _merge_stages(results: Iterable[Stages]) -> Stages:
    """The first pipeline's stages, and beside them those that only the others have."""
    first, *others = results
    merged = {}
    for key, entry in first.items():
        stages = {name: x for other in others for name, x in other.get(key, {}).items()} | entry
        merged[key] = {name: stages[name] for name in STAGES if name in stages}
    return merged


def _get_final_stage(stages: Iterable[str]) -> str:
    """The stage whose answer is the pipeline's."""
    return max(stages, key=STAGES.index)


def _sample_docs(docs: Iterable[Doc]) -> list[Doc]:
    """Documents from all over a corpus, or from all over the start of a large one."""
    read, words = [], 0
    for doc in filter(len, docs):
        read.append(doc)
        if (words := words + len(doc)) >= _READ_WORDS:
            break
    is_sampled = compute_sampling_keys(np.arange(len(read))) * words < _COMPARED_WORDS
    return [doc for doc, keep in zip(read, is_sampled, strict=True) if keep]
