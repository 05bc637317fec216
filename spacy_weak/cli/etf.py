"""The command `etf`: show a text's ETF, run patterns on it, and check a pattern file."""

import json
import os
from pathlib import Path

import typer
from spacy.language import Language

from ..errors import WeakError, format_suggestion
from . import options as o
lazy from ..etf import to_etf
lazy from ..etf.explain import check_examples, explain_patterns, indent_etf
lazy from ..pipeline.sources.etf_matcher import EtfMatcher


def show_etf(
    text: str | None = typer.Argument(None, help="A text to show as ETF and to run patterns on."),
    patterns: Path | None = typer.Option(None, "--patterns", "-p", help="A TOML pattern file."),
    model: str = typer.Option("en_core_web_sm", "--model", "-m", help="The pipeline that parses."),
    component: str | None = typer.Option(
        None, "--component", help="Which of the pipeline's ETF matchers to use; else the first."
    ),
    raw: bool = typer.Option(False, "--raw", help="Show ETF on one line, as regexes match it."),
    records: bool = typer.Option(False, "--records", help="Print only the matches, as JSON Lines."),
    code: o.Code = None,
) -> None:
    """Show a text's ETF and what patterns extract from it. With no text, check their examples."""
    if text is not None and text.lower().endswith(".toml") and os.path.exists(text):
        raise WeakError(f"{text} is a file. To check its patterns, give it as --patterns.")
    nlp, etf = _load_matcher(model, component, code)
    if patterns is not None:
        etf.initialize(path=patterns)
    if not etf.matcher.patterns and (text is None or records):
        raise WeakError("Give a text to show, a pattern file as --patterns, or both.")
    if text is None:
        _check_patterns(nlp, etf)
        return
    doc, gazetteers = nlp(text), etf.get_gazetteers()
    if records:
        for record in etf.records(etf(doc)):
            print(json.dumps(record, ensure_ascii=False))
        return
    if etf.matcher.needs_parse or not etf.matcher.patterns:
        visible = (
            gazetteers if gazetteers or etf.matcher.patterns else etf.list_upstream_gazetteers()
        )
        rendered = to_etf(doc, relations=etf.matcher.relations, gazetteers=visible)
        print(rendered if raw else indent_etf(rendered))
    if etf.matcher.patterns:
        print("", *explain_patterns(etf.matcher, doc, gazetteers), sep="\n")


def _load_matcher(
    model: str, component: str | None, code: Path | None
) -> tuple[Language, EtfMatcher]:
    """Return the pipeline up to its ETF matcher, and that matcher. Add one if there is none."""
    nlp = o.load_command_pipeline(model, {"code": code})
    matchers = [name for name, pipe in nlp.pipeline if isinstance(pipe, EtfMatcher)]
    if component is not None and component not in matchers:
        raise WeakError(
            f"{model!r} has no ETF matcher {component!r}. {format_suggestion(component, matchers)}"
        )
    etf = nlp.get_pipe(component or matchers[0]) if matchers else nlp.add_pipe("weak_etf_matcher")
    assert isinstance(etf, EtfMatcher)
    nlp.select_pipes(disable=nlp.pipe_names[nlp.pipe_names.index(etf.name) :])
    return nlp, etf


def _check_patterns(nlp: Language, etf: EtfMatcher) -> None:
    results = list(check_examples(etf.matcher, nlp, etf.get_gazetteers(), etf.whole_text))
    failed = [result for result in results if result.error_message]
    for result in failed:
        print(f"Pattern {result.pattern} fails on {result.text!r}: {result.error_message}")
    if untested := [
        str(p.id) for p in etf.matcher.patterns if not (p.examples or p.counter_examples)
    ]:
        print(f"Patterns with no examples: {', '.join(untested)}")
    print(f"{len(results) - len(failed)} of {len(results)} examples pass.")
    if failed:
        raise typer.Exit(1)
