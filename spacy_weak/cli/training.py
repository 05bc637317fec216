"""The commands that come after training."""

import json
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from ..util.paths import validate_output_path
from . import options as o
lazy from ..analysis.findings import format_excluded_count
lazy from ..corpus.readers import is_empty_path, read_gold_docs
lazy from ..pipeline.end_model import get_fallback_notice
lazy from ..pipeline.saving import save_pipeline
lazy from ..runs import combining, evaluation
lazy from ..runs.session import get_final_aggregator
lazy from ..runs.user_code import list_user_files
lazy from ..util.atomic import write_atomically


@o.add_shared_options("name", *o.PIPELINE_OPTIONS, *o.READER_OPTIONS)
def combine(
    labeller: Annotated[str, Argument(help="What `aggregate --save` wrote.")],
    model: Annotated[str, Argument(help="The model that was trained on its labels.")],
    input: Annotated[Path, Argument(help="The output of `aggregate`.")],
    output: Annotated[Path, Argument(help="The directory to save the pipeline to.")],
    gold: o.GoldPath = "",
    keep_remote: Annotated[
        bool, Option("--keep-remote", help="Keep the sources that call a remote model.")
    ] = False,
    **given: Any,
) -> None:
    """Save rules, label model and trained model as one pipeline."""
    validate_output_path(
        output, labeller, model, input, gold, given["code"], output_type="pipeline"
    )
    trained = o.load_command_pipeline(model, {"code": given["code"]})
    nlp = o.load_command_pipeline(labeller, given, output)
    initial_strings = list(nlp.vocab.strings)
    disabled_sources = [] if keep_remote else combining.list_remote_sources(nlp)
    gold_docs = read_gold_docs(gold, nlp, o.make_run_options(given).reader_options) if gold else ()
    aggregator = get_final_aggregator(nlp, given["name"])
    combining.add_combined_model(nlp, aggregator, trained, input, disabled_sources, gold_docs)
    with write_atomically(output) as directory:
        save_pipeline(nlp, directory, initial_strings=initial_strings, code_files=list_user_files())
    print(f"Saved the rules, the label model and the trained model as {output}.")
    if disabled_sources:
        names = ", ".join(disabled_sources)
        print(f"It leaves out {names}, to send no text away; --keep-remote keeps all.")


@o.add_shared_options(*o.PIPELINE_OPTIONS, *o.READER_OPTIONS)
def evaluate(
    pipeline: o.Pipeline,
    gold: Annotated[str, Argument(help='Gold documents, in any input format; "" for none.')],
    output: Annotated[Path | None, Option(help="A JSON file for all the scores.")] = None,
    beside: Annotated[
        str, Option(help="A labeller, or the output of `combine`, to compare a model with.")
    ] = "",
    texts: Annotated[
        str, Option(help="Without gold: texts on which to compare the model with the rules.")
    ] = "",
    gold_alone: Annotated[
        str, Option(help="A model from `train --gold-only`, to score beside the others.")
    ] = "",
    fit_gold: Annotated[
        list[str] | None,
        Option(help="Gold that spaCy's own components learned from. Its texts are not scored."),
    ] = None,
    **given: Any,
) -> None:
    """Score a pipeline, and compare its plain vote, label model and trained model."""
    validate_output_path(output, pipeline, beside, gold_alone, gold, texts, *(fit_gold or ()))
    if gold and is_empty_path(Path(gold)):  # as in a new project
        gold = ""
    if not gold and not texts:
        print("There is no gold to evaluate on.")
        return
    pipelines = {
        name: o.load_command_pipeline(name, given, output) for name in (pipeline, beside) if name
    }
    baseline = {gold_alone: o.load_command_pipeline(gold_alone, given)} if gold_alone else {}
    reader_options = o.make_run_options(given).reader_options
    dev = (
        evaluation.read_dev_gold(pipelines | baseline, Path(gold), reader_options, fit_gold or ())
        if gold
        else None
    )
    if dev:
        lines, scores = evaluation.evaluate_on_gold(pipelines, dev, baseline.get(gold_alone))
    elif texts:
        lines, scores = evaluation.compare_without_gold(pipelines, Path(texts), reader_options)
    else:
        lines, scores = ["There is no gold left to evaluate on."], {}
    if dev is not None and dev.excluded_count:
        lines.insert(1, format_excluded_count(dev.excluded_count))
        scores["gold_excluded"] = dev.excluded_count
    if output:
        with write_atomically(output) as file:
            file.write_text(json.dumps(scores, indent=1))
        lines[0] += f" Wrote {output}."
    print("\n".join(filter(None, [*lines, get_fallback_notice(pipelines[pipeline])])))


COMMANDS = (combine, evaluate)
