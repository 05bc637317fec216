"""The commands that write training data: `export` and `convert`."""

from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated, Any

from spacy.tokens import Doc
from typer import Argument, Option
lazy from tqdm import tqdm

from ..errors import WeakError
from ..util.paths import validate_output_path
from . import options as o
lazy from ..corpus.readers import ReaderOptions, read_aggregated, read_docs, read_gold_docs
lazy from ..corpus.writers import resolve_output_format, write_docs
lazy from ..tokens.gold import Gold, read_gold
lazy from ..tokens.gold_index import GoldText
lazy from ..training.export import make_gold_docs, training_docs
lazy from ..training.splits import split_holdout

_ExportPath = Annotated[Path, Argument(help="A .spacy, .jsonl or .conll file, or a directory.")]


@o.add_shared_options(*o.GOLD_READER_OPTIONS)
def export(
    input: Annotated[Path, Argument(help="The output of `aggregate`.")],
    output: _ExportPath,
    gold: Annotated[str, Option(help="Gold documents to mix in.")] = "",
    unlabelled: Annotated[
        str | None,
        Option(
            help="A sentence with no label: outside (O), missing, or skip (the default with gold)."
        ),
    ] = None,
    held_out: Annotated[
        Path | None,
        Option(help="A file for a holdout set: a tenth of the texts, up to 1,000."),
    ] = None,
    min_score: Annotated[
        float | None, Option(help="Labels with a lower score count as undecided.")
    ] = None,
    name: o.AggregatorName = None,
    lang: o.Lang = None,
    **reader_options: Any,
) -> None:
    """Write an aggregate as training data. What is undecided is missing, never "no entity"."""
    validate_output_path(output, input, gold)
    if held_out:
        if held_out.resolve().is_relative_to(output.resolve()):
            raise WeakError(
                f"--held-out {held_out} is inside the training data {output}. "
                f"Choose a path outside it."
            )
        validate_output_path(held_out, input, gold, output)
        resolve_output_format(held_out)  # raises for an unknown format, before `output` is written
    nlp = o.make_blank_pipeline(input, lang)
    gold_docs = read_gold_docs(gold, nlp, ReaderOptions(**reader_options)) if gold else None
    docs = training_docs(
        read_aggregated(input, nlp, name, words_only=True),
        aggregate=name,
        gold=gold_docs,
        unlabelled=unlabelled,
        min_score=min_score,
    )
    holdout_docs: list[Doc] = []
    _write_and_summarize(split_holdout(docs, holdout_docs) if held_out else docs, input, output)
    if held_out:
        _write_and_summarize(holdout_docs, input, held_out)


@o.add_shared_options(*o.READER_OPTIONS)
def convert(
    input: o.Input, output: _ExportPath, lang: o.Lang = None, **reader_options: Any
) -> None:
    """Write gold documents in another format, such as .spacy for `spacy evaluate`."""
    validate_output_path(output, input)
    docs = read_docs(input, o.make_blank_pipeline(input, lang), **reader_options)
    _write_and_summarize(
        make_gold_docs(GoldText(doc, read_gold(doc)) for doc in docs), input, output
    )


def _write_and_summarize(docs: Iterable[Doc], input_path: Path, output_path: Path) -> None:
    label_counts: Counter[str] = Counter()
    doc_count = 0

    def count_docs() -> Iterator[Doc]:
        nonlocal doc_count
        for doc in tqdm(docs, unit=" documents", delay=2, mininterval=1, leave=False):
            doc_count += 1
            label_counts.update(span.label_ for span in doc.spans.get("sc", ()))
            label_counts.update(Gold(cats=doc.cats).get_positive_classes())
            yield doc
        if not doc_count:
            raise WeakError(f"{input_path} has no labelled documents.")

    write_docs(count_docs(), output_path)
    counts = ", ".join(f"{count:,} {label}" for label, count in sorted(label_counts.items()))
    print(
        f"Read {input_path}; wrote {doc_count:,} documents to {output_path}, "
        f"with {counts or 'no labels'}."
    )
