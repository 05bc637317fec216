"""The commands that write a corpus: `parse`, `annotate`, `aggregate` and `apply`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import srsly
from typer import Argument, Option

from ..tokens.votes import UNCERTAIN_SUFFIX
from ..util.atomic import write_atomically
from ..util.paths import validate_output_path
from . import options as o
lazy from ..corpus.predictions import PredictionWriter
lazy from ..corpus.readers import ReaderOptions
lazy from ..pipeline.saving import save_pipeline
lazy from ..runs.executor import RunSummary, run_corpus, validate_corpus_paths
lazy from ..runs.inference import apply_pipeline, validate_prediction_paths
lazy from ..runs.session import list_voting_components
lazy from ..runs.user_code import list_user_files

_Output = Annotated[Path, Argument(help="A directory of shards (fast), or one .spacy file.")]


@o.add_shared_options(*o.PIPELINE_OPTIONS, *o.READER_OPTIONS, *o.WORKER_OPTIONS)
def annotate(pipeline: o.Pipeline, input: o.Input, output: _Output, **arguments: Any) -> None:
    """Run a pipeline's sources on a corpus. Results that are up to date are reused."""
    validate_output_path(_get_log_path(output), input)
    nlp, options = (
        o.load_command_pipeline(pipeline, arguments, output),
        o.make_run_options(arguments),
    )
    summary = run_corpus(nlp, list_voting_components(nlp, keep_fitted=True), input, output, options)
    _report_summary(summary, input, output)
    if counts := ", ".join(f"{name} {count:,}" for name, count in summary.span_counts.items()):
        print(f"Spans: {counts}.")


@o.add_shared_options(*o.PIPELINE_OPTIONS, *o.READER_OPTIONS, *o.WORKER_OPTIONS)
def parse(pipeline: o.Pipeline, input: o.Input, output: _Output, **arguments: Any) -> None:
    """Run a base model on texts once, and store its annotations for the sources."""
    annotate(pipeline, input, output, **arguments)


@o.add_shared_options(*o.SESSION_OPTIONS, *o.READER_OPTIONS, *o.WORKER_OPTIONS)
def aggregate(
    pipeline: o.Pipeline,
    input: o.Input,
    output: _Output,
    save: Annotated[Path | None, Option(help="Save the fitted pipeline to this directory.")] = None,
    gold: o.GoldPath = "",
    refit: Annotated[bool, Option("--refit", help="Fit a fitted pipeline again.")] = False,
    **arguments: Any,
) -> None:
    """Fit the label model on a corpus's votes, and label the corpus with it."""
    validate_corpus_paths(input, output, o.make_run_options(arguments))
    validate_output_path(output, gold)
    validate_output_path(_get_log_path(output), input, gold)
    validate_output_path(arguments["cache"], gold)
    validate_output_path(save, input, output, gold, output_type="pipeline")
    session = o.make_session(pipeline, arguments, output, save)
    initial_strings = list(session.nlp.vocab.strings)
    nlp, name, directory = session.nlp, session.aggregator.name, session.annotate_corpus(input)
    fitted_names = session.fit_aggregators(directory, gold, refit)
    if name not in fitted_names and session.aggregator.needs_fitting:
        print(f"{name} is fitted already; --refit fits it on this corpus.")
    aggregator_names = nlp.pipe_names[len(list_voting_components(nlp)) :]
    options = replace(session.options, reader_options=ReaderOptions())
    summary = run_corpus(nlp, aggregator_names, directory.path, output, options)
    summary.skipped, summary.misaligned_count = session.skipped, session.misaligned_count
    _report_summary(summary, input, output)
    counts = summary.span_counts
    uncertain_count = counts[name + UNCERTAIN_SUFFIX]
    print(f"{name} gave {counts[name]:,} labels, and left {uncertain_count:,} undecided.")
    if save:
        with write_atomically(save) as path:
            save_pipeline(nlp, path, initial_strings=initial_strings, code_files=list_user_files())
        print(f"Saved the fitted pipeline to {save}.")


@o.add_shared_options(*o.PIPELINE_OPTIONS, *o.READER_OPTIONS, *o.WORKER_OPTIONS)
def apply(
    model: Annotated[str, Argument(help="A trained model, a labeller or a combined pipeline.")],
    input: o.Input,
    output: Annotated[
        Path, Argument(help="A .jsonl, .csv or .spacy file, or a directory of .spacy files.")
    ],
    span_rows: Annotated[
        bool, Option("--span-rows", help="In CSV, write a row for each span, not for each text.")
    ] = False,
    **arguments: Any,
) -> None:
    """Write a pipeline's predictions for each text, in input order, with the input's fields."""
    validate_prediction_paths(input, output)
    validate_output_path(_get_log_path(output), input)
    writer, options = PredictionWriter.from_path(output, span_rows), o.make_run_options(arguments)
    nlp = o.load_command_pipeline(model, arguments, output)
    summary = apply_pipeline(nlp, input, writer, options)
    _report_summary(summary, input, output)
    counts = ", ".join(f"{count:,} {x}" for x, count in sorted(summary.span_counts.items()))
    print(f"Predicted {counts or 'no labels'}.")
    if names := ", ".join(f"{old!r} as {new!r}" for old, new in summary.renamed_fields.items()):
        print(f"Kept the input's {names}.")


def _get_log_path(output_path: Path) -> Path:
    return output_path.parent / f"{output_path.name}.skipped.jsonl"


def _report_summary(summary: RunSummary, input_path: Path, output_path: Path) -> None:
    """Print the totals of a run, and write or remove the log of skipped documents."""
    print(
        f"Read {summary.doc_count:,} documents ({summary.token_count:,} tokens) in {input_path}; "
        f"wrote {output_path}."
    )
    if summary.reused_count:
        print(f"{summary.reused_count:,} of {summary.shard_count:,} shards were done already.")
    if count := summary.misaligned_count:
        print(f"{count:,} spans cut a token, and were aligned to token boundaries.")
    log_path = _get_log_path(output_path)
    log_path.unlink(missing_ok=True)
    if summary.skipped:
        with write_atomically(log_path) as file:
            srsly.write_jsonl(file, summary.skipped)
        print(f"Skipped {len(summary.skipped):,} invalid documents; {log_path} lists them.")
