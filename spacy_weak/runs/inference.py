"""Stream a corpus through a whole pipeline, and write its predictions in input order."""

from collections.abc import Iterator
from contextlib import closing, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from spacy.language import Language
from spacy.tokens import Doc

from ..corpus.annotation import NO_LABELS, RecordFields
from ..corpus.predictions import InputFields, PredictionWriter, remove_annotation
from ..corpus.readers import ReaderOptions, get_file_format
from ..corpus.records import DocMaker, Record, make_serializable, validate_text_length
from ..corpus.shards import Shard
from ..errors import SetupError, WeakError
from ..pipeline.aggregator import Aggregator
from ..pipeline.scoring import Predictor
from ..pipeline.sources.source import Source
from ..task import TOKEN_OFFSET_KEYS, Output, Prediction
from ..tokens.aggregate import ScoredSpan
from ..tokens.doc_utils import get_text, make_bare_copy
from ..training.export import make_tagged_doc
from ..util.atomic import write_atomically
from ..util.paths import validate_output_path
from .batches import InputBatch, read_batches
from .executor import (
    RunOptions,
    RunSummary,
    WorkerPipeline,
    acquire_pipeline,
    get_expected_doc_count,
    serialize_for_workers,
)
from .plan import list_input_groups
from .shard_builder import clear_input_annotations, format_doc_error
from .stages import list_outputs

# Beyond this many lexemes, a batch's new words are freed after it. Freeing the frequent words too
# would disable the tokenizer's cache, and create them again for each batch.
_MAX_LEXEME_COUNT = 50_000


@dataclass(frozen=True)
class _Job:
    pipeline: WorkerPipeline
    batch: InputBatch
    doc_offset: int  # the number of documents before the batch
    writer: PredictionWriter
    reads_votes: bool  # whether the pipeline reads span groups of the input
    label_key: str | None
    skip_errors: bool

    def __str__(self) -> str:
        return f"documents {self.doc_offset + 1:,} to {self.doc_offset + self.batch.doc_count:,}"


def validate_prediction_paths(input_path: Path, output_path: Path) -> None:
    """Raise WeakError if the input is missing, or if the output would replace or extend it."""
    if not input_path.exists():
        raise WeakError(f"{input_path}: no such file or directory.")
    validate_output_path(output_path, input_path)
    if input_path.resolve() in output_path.resolve().parents:
        raise WeakError(
            f"{output_path} is inside the input directory {input_path}. Choose another output path."
        )


def apply_pipeline(
    nlp: Language, input_path: Path, writer: PredictionWriter, options: RunOptions
) -> RunSummary:
    """Write one record for each document of a corpus. `span_counts` of the result is by label."""
    _validate_pipeline(nlp, writer)
    reads_votes = _uses_input_votes(nlp)
    reader_options = replace(options.reader_options, keep_whitespace=True)
    label_key = reader_options.apply_options_file(input_path).label_key
    if not reads_votes and not _is_conll(input_path, reader_options):
        reader_options = replace(reader_options, label_key=NO_LABELS)
    summary = RunSummary(expected_doc_count=get_expected_doc_count(input_path, reader_options))
    report_progress = options.progress or (lambda summary: None)

    def generate_jobs(pipeline: WorkerPipeline) -> Iterator[_Job]:
        offset = reader_options.skip
        for batch in read_batches(input_path, nlp, reader_options):
            yield _Job(pipeline, batch, offset, writer, reads_votes, label_key, options.skip_errors)
            offset += batch.doc_count

    def collect_batches(results: Iterator[tuple[bytes, RunSummary]]) -> Iterator[bytes]:
        for data, batch_summary in results:
            summary.add_totals(batch_summary)
            report_progress(summary)
            yield data
        if summary.skipped and not summary.doc_count:
            cause = summary.skipped[0]["error"]
            raise WeakError(f"All documents of {input_path} were skipped: {cause}")

    with write_atomically(writer.path) as target:
        (pipeline_directory := Path(f"{target}.pipeline").resolve()).mkdir()
        with (
            serialize_for_workers(nlp, pipeline_directory, options) as pipeline,
            closing(options.workers.map(_run_job, generate_jobs(pipeline))) as results,
        ):
            writer.write_batches(collect_batches(results), target)
    summary.is_finished = True
    report_progress(summary)
    return summary


def find_final_outputs(nlp: Language) -> dict[str, Output]:
    """Return, by component name, the last output of each task. A third-party component before a
    source or an aggregator belongs to the base model, and has no final output."""
    by_task: dict[str, tuple[str, Output]] = {}
    is_base = False
    for name, pipe in reversed(nlp.pipeline):
        if isinstance(pipe, Predictor) or not is_base:
            for output in list_outputs(nlp, [name]):
                by_task.setdefault(output.task.name, (name, output))
        is_base |= isinstance(pipe, Source | Aggregator)
    return dict(reversed(by_task.values()))


def _validate_pipeline(nlp: Language, writer: PredictionWriter) -> None:
    for name, pipe in nlp.pipeline:
        if isinstance(pipe, Aggregator) and pipe.needs_fitting and not pipe.fitted:
            raise WeakError(
                f"{name!r} is not fitted. Run `spacy weak aggregate` with `--save DIR`, and apply "
                f"the labeller in DIR."
            )
    if not (outputs := find_final_outputs(nlp)):
        raise WeakError(
            "The pipeline has no aggregator and no trained model, so it predicts nothing. "
            "`spacy weak annotate` stores the votes of its sources."
        )
    if writer.span_rows and not any(
        "spans" in output.task.format_prediction(Doc(nlp.vocab), output, Prediction([]), name)
        for name, output in outputs.items()
    ):
        raise WeakError("--span-rows needs a pipeline that predicts spans. Omit the option.")


def _uses_input_votes(nlp: Language) -> bool:
    """Return True if a component may read a span group that the pipeline does not write."""
    pipes = [pipe for _, pipe in nlp.components]
    has_aggregator = any(isinstance(pipe, Aggregator) for pipe in pipes)
    has_source = any(isinstance(pipe, Source) for pipe in pipes)
    external_groups = list_input_groups(nlp).difference(nlp.component_names, ("sents", "ents"))
    return bool(external_groups) or (has_aggregator and not has_source)


def _is_conll(path: Path, options: ReaderOptions) -> bool:
    """Return True for a CoNLL file, whose record has the gold only if the reader parses it."""
    return (options.apply_options_file(path).format or get_file_format(path)) == "conll"


def _run_job(job: _Job) -> tuple[bytes, RunSummary]:
    """Return the serialized predictions of one batch, and its totals."""
    with acquire_pipeline(job.pipeline) as nlp:
        predictor = _BatchPredictor(nlp, job)
        with nlp.memory_zone() if len(nlp.vocab) > _MAX_LEXEME_COUNT else nullcontext():
            data = job.writer.serialize_batch(predictor.predict_batch())
    return data, predictor.summary


class _BatchPredictor:
    """Runs the pipeline on the batch of one job. `summary` collects the batch's totals."""

    def __init__(self, nlp: Language, job: _Job) -> None:
        self.nlp, self.job, self.outputs = nlp, job, find_final_outputs(nlp)
        self.summary = RunSummary(shard_count=1)
        self.make_doc = DocMaker(nlp)

    def predict_batch(self) -> list[RecordFields | Doc]:
        """Return the output items. After a failure, retry each document on its own."""
        try:
            inputs = list(map(self._prepare_input, self._load_items()))
            results = self._run_pipeline(inputs)
        except MemoryError, SetupError:
            raise
        except Exception:
            # The items are loaded again, since the failed run has annotated its Docs.
            results = [result for item in self._load_items() for result in self._predict_item(item)]
        return [self._format_result(*result) for result in results]

    def _load_items(self) -> list[Record] | list[Doc]:
        content, vocab = self.job.batch.content, self.nlp.vocab
        return content if isinstance(content, list) else Shard.load(content, vocab).to_docs(vocab)

    def _prepare_input(self, item: Record | Doc) -> tuple[InputFields, Doc]:
        if isinstance(item, Doc):
            fields = InputFields.from_doc(item)
            validate_text_length(len(fields.text), self.nlp)
            return fields, item
        record = item if self.job.reads_votes else remove_annotation(item, self.job.label_key)
        doc = self.make_doc(record)
        return InputFields.from_record(item), doc

    def _run_pipeline(self, inputs: list[tuple[InputFields, Doc]]) -> list[tuple[InputFields, Doc]]:
        docs = [doc for _, doc in inputs]
        if self.job.reads_votes or not isinstance(self.job.batch.content, list):
            clear_input_annotations(docs, self.nlp)
        return list(zip((fields for fields, _ in inputs), self.nlp.pipe(docs), strict=True))

    def _predict_item(self, item: Record | Doc) -> list[tuple[InputFields, Doc]]:
        """Return the result for `item`, or nothing if it fails and the job skips errors."""
        doc = item if isinstance(item, Doc) else None
        try:
            fields, doc = self._prepare_input(item)
            return self._run_pipeline([(fields, doc)])
        except MemoryError, SetupError:
            raise
        except Exception as error:
            message = str(error) if doc is None else format_doc_error(doc, error)
            if not self.job.skip_errors:
                raise WeakError(message) from error
            doc_id = item.user_data.get("id") if isinstance(item, Doc) else _get_record_id(item)
            self.summary.skipped.append({"id": doc_id, "error": message})
            return []

    def _format_result(self, fields: InputFields, doc: Doc) -> RecordFields | Doc:
        predicted: RecordFields = {}
        for name, output in self.outputs.items():
            # Some components skip an empty Doc, and others return their prior.
            prediction = output.read(doc) if len(doc) else Prediction([])
            predicted |= output.task.format_prediction(doc, output, prediction, name)
            self.summary.span_counts.update(label for _, _, label in prediction.spans)
        record, new_names = fields.add_prediction(get_text(doc), predicted)
        self.summary.doc_count += 1
        self.summary.token_count += len(doc)
        self.summary.renamed_fields |= new_names
        if self.job.writer.stores_docs:
            return _make_output_doc(doc, record, predicted)
        for span in () if fields.is_tokenized else predicted.get("spans", ()):
            for key in TOKEN_OFFSET_KEYS:
                del span[key]
        return record


def _get_record_id(record: Record) -> Any:
    return make_serializable(InputFields.from_record(record).fields.get("id", record.id))


def _get_score(span: RecordFields) -> float:
    return 1.0 if span["score"] is None else span["score"]


def _make_output_doc(doc: Doc, record: RecordFields, predicted: RecordFields) -> Doc:
    """Copy the words of `doc`, with only the final prediction and the other fields of `record`."""
    spans = sorted(
        ScoredSpan(x["start_token"], x["end_token"], x["label"], _get_score(x))
        for x in predicted.get("spans", ())
    )
    has_spans = "spans" in predicted and len(doc) > 0
    copy = make_tagged_doc(doc[:], spans) if has_spans else make_bare_copy(doc)
    copy.cats = dict(predicted.get("scores", {}))
    fields = {key: x for key, x in record.items() if key not in ("id", "text", *predicted)}
    meta = fields.pop("meta") if isinstance(fields.get("meta"), dict) else {}
    copy.user_data = {"id": doc.user_data.get("id")}
    if meta or fields:
        copy.user_data["meta"] = make_serializable(meta | fields)
    return copy
