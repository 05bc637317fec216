"""The commands that inspect labels: `analyze`, `report`, `explain` and `compare`."""

import json
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from ..errors import NoSourcesError, WeakError
from ..util.paths import validate_output_path
from . import options as o
lazy from ..analysis import diff, explanations
lazy from ..corpus.readers import read_docs
lazy from ..pipeline.combiner import Combiner
lazy from ..workbench.report import Report

_FitGold = Annotated[str, Option(help="Other gold documents, to fit the model with.")]
_Ablation = Annotated[bool, Option(help="With gold, fit the model again without each source.")]
_Json = Annotated[bool, Option("--json", help="Print JSON.")]


def make_report(
    pipeline: str,
    corpus: Path,
    arguments: dict[str, Any],
    gold: str = "",
    fit_gold: str = "",
    ablation: bool = False,
    output: Path | None = None,
) -> Report:
    """Annotate `corpus`, fit the label model and analyze it. `arguments` are the shared options."""
    validate_output_path(arguments["cache"], gold, fit_gold)
    session = o.make_session(pipeline, arguments, output)
    validate_output_path(output, output_type="report")  # --code may read any file
    directory = session.annotate_corpus(corpus)
    session.fit_aggregators(directory, fit_gold)
    if not next(session.read_votes(directory, session.aggregator)).sources:
        raise NoSourcesError(f"{pipeline} has no labelling function, and {corpus} has no votes.")
    return Report(
        session.aggregator,
        session.read_votes(directory, session.aggregator),
        partial(session.fetch_docs, directory),
        gold=session.load_gold_docs(Path(gold)) if gold else (),
        corpus=read_docs(directory.path, session.nlp),
        ablation=ablation,
    )


def _print_result(result: Any, as_json: bool) -> None:
    print(json.dumps(result.to_dict(), ensure_ascii=False, default=str) if as_json else result)


@o.add_shared_options(*o.SESSION_OPTIONS, *o.READER_OPTIONS)
def analyze(
    pipeline: o.Pipeline,
    input: o.Input,
    gold: o.GoldPath = "",
    fit_gold: _FitGold = "",
    ablation: _Ablation = True,
    as_json: _Json = False,
    **arguments: Any,
) -> None:
    """Show each source's coverage, conflicts and reliability, and what to fix."""
    _print_result(make_report(pipeline, input, arguments, gold, fit_gold, ablation), as_json)


@o.add_shared_options(*o.SESSION_OPTIONS, *o.READER_OPTIONS)
def report(
    pipeline: o.Pipeline,
    input: o.Input,
    output: Annotated[Path, Argument(help="The HTML file to write.")],
    gold: o.GoldPath = "",
    fit_gold: _FitGold = "",
    ablation: _Ablation = True,
    **arguments: Any,
) -> None:
    """Write the analysis and a sample of explained documents as one HTML file."""
    validate_output_path(output, pipeline, input, gold, fit_gold)
    try:
        analysis = make_report(pipeline, input, arguments, gold, fit_gold, ablation, output)
    except NoSourcesError as error:  # the workflow can still train on the gold alone
        print(f"{error} {output} is not written.")
        return
    analysis.save_report(output)
    data = analysis.to_dict()
    print(f"Read {data['docs']:,} documents and {len(data['sources'])} sources; wrote {output}.")
    if scores := data["gold"]:
        model_f1, majority_f1 = (100 * scores[key]["entity"]["f1"] for key in ("model", "majority"))
        print(
            f"F1 on {scores['docs']:,} gold documents: "
            f"model {model_f1:.1f}, majority {majority_f1:.1f}."
        )
    for finding in data["findings"][:5]:
        print(f"- {finding['text']}")


@o.add_shared_options(*o.SESSION_OPTIONS, *o.READER_OPTIONS)
def explain(
    pipeline: o.Pipeline,
    text: Annotated[str, Argument(help="The text to label.")],
    span: Annotated[str | None, Option(help="Explain only this phrase of the text.")] = None,
    label: Annotated[str, Option(help="Explain this label, even if it was rejected.")] = "",
    corpus: Annotated[
        Path | None, Option(help="A corpus to fit on, if PIPELINE is not fitted.")
    ] = None,
    as_json: _Json = False,
    **arguments: Any,
) -> None:
    """Show each source's vote or abstention on a text, and its effect on the decision."""
    session = o.make_session(pipeline, arguments)
    if corpus is not None:
        session.fit_aggregators(session.annotate_corpus(corpus), refit=True)
    if not session.aggregator.fitted:
        raise WeakError(
            f"{pipeline} is not fitted. Give the output of `aggregate --save`, or --corpus."
        )
    pipes = (pipe for _, pipe in session.nlp.pipeline)
    combiner = next((x for x in pipes if isinstance(x, Combiner) and x.weights), None)
    doc = session.nlp(text, disable=[combiner.name] if combiner else [])
    phrase = (text if label else "") if span is None else span
    if phrase not in text:
        raise WeakError(f"--span {phrase!r} does not occur in the text.")
    start = text.index(phrase)
    target = (
        doc.char_span(start, start + len(phrase), label, alignment_mode="expand")
        if phrase
        else None
    )
    if combiner:
        results = combiner.explain(target or doc)
    else:
        results = explanations.explain(session.aggregator, target or doc)
    if as_json:
        print(json.dumps([result.to_dict() for result in results], ensure_ascii=False))
    else:
        print(
            "\n\n".join(map(str, results))
            or "The model gives no label. Select a phrase to explain with --span."
        )


def compare(
    old: Annotated[Path, Argument(help="The output of `aggregate` before an edit.")],
    new: Annotated[Path, Argument(help="The output of `aggregate` after it.")],
    as_json: _Json = False,
    name: o.AggregatorName = None,
    lang: o.Lang = None,
) -> None:
    """Show the labels that an edit added, removed and changed."""
    nlp = o.make_blank_pipeline(new, lang)
    _print_result(diff.compare(read_docs(old, nlp), read_docs(new, nlp), name), as_json)
