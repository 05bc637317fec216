"""The command `suggest`: phrases for a gazetteer, and documents to annotate."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from ..errors import WeakError
from ..training.export import make_review_docs
from . import options as o
from .analyze import make_report
lazy from ..corpus.writers import write_docs
lazy from ..util.atomic import write_atomically

_MAX_PRINTED_PHRASES = 20


@o.add_shared_options(*o.SESSION_OPTIONS, *o.READER_OPTIONS)
def suggest(
    pipeline: o.Pipeline,
    input: o.Input,
    output: Annotated[
        Path | None, Argument(help="A .jsonl file for the documents to label.")
    ] = None,
    count: Annotated[
        int, Option(min=0, help="How many documents, or phrases, to write to a file.")
    ] = 50,
    like: Annotated[
        str | None, Option(help="Suggest phrases similar to the matches of this source.")
    ] = None,
    label: Annotated[str | None, Option(help="Suggest phrases for this label only.")] = None,
    words: Annotated[
        Path | None, Option(help="A .txt file for the phrases, which a gazetteer can read.")
    ] = None,
    encoder: Annotated[
        str, Option(help="The encoder that compares phrases: a name, a directory, auto or none.")
    ] = "auto",
    **arguments: Any,
) -> None:
    """List phrases that no source covers, and export diverse documents to annotate."""
    _validate_new_file(output, ".jsonl", "labels")
    _validate_new_file(words, ".txt", "entries")
    analysis = make_report(pipeline, input, arguments)
    phrases = analysis.suggest_wordings(
        count if words else _MAX_PRINTED_PHRASES,
        like=like,
        label=label,
        encoder=None if encoder.lower() == "none" else encoder,
    )
    heading = f"Phrases that {like!r} lacks:" if like else "Phrases that no source covers:"
    print(heading if phrases else "Found no phrase to suggest.")
    for phrase in phrases[:_MAX_PRINTED_PHRASES]:
        print("  {count:5,}  {label:10}  {text:25}  {example}".format_map(phrase))
    if words and phrases:
        write_word_list(phrases, words)
        print(
            f"Wrote {len(phrases)} phrases to {words}. Delete the wrong lines, and add the file "
            f"to a gazetteer's `path` with the label {phrases[0]['label']}."
        )
    if output:
        docs = list(analysis.aggregator.pipe(analysis.worth_labelling(count)))
        write_docs(make_review_docs(docs, analysis.aggregator.name), output)
        print(
            f"Wrote {len(docs)} documents to {output}, with the model's labels. Correct them, "
            f'change each "answer" to "accept", and pass the file as --gold.'
        )


def _validate_new_file(file: Path | None, suffix: str, content: str) -> None:
    if file and (file.exists() or file.suffix.lower() != suffix):
        raise WeakError(
            f"{file}: expected a new {suffix} file. An existing one may hold your {content}."
        )


def write_word_list(phrases: list[dict[str, Any]], path: Path) -> None:
    """Write one gazetteer entry per line, with its count and an example as a comment."""
    labels = sorted({phrase["label"] for phrase in phrases})
    if len(labels) > 1:
        raise WeakError(
            f"{path}: a list has one label, and these phrases have {', '.join(labels)}. "
            f"Choose one with --label."
        )
    lines = [
        f"# Suggested as {labels[0]}. Delete the wrong lines, or start them with a # and a space."
    ]
    for phrase in phrases:
        entry = " ".join(phrase["text"].split()).replace("#", "\\#")
        lines.append(f"{entry:30}  # {phrase['count']:,} in all: {phrase['example']}")
    with write_atomically(path) as file:
        file.write_text("\n".join(lines) + "\n", encoding="utf-8")
