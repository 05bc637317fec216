"""The readers that give spaCy's own components the export, and gold."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from spacy.language import Language
from spacy.tokens import Doc
from spacy.training import Example
from spacy.util import load_model, registry

from ..corpus.readers import ReaderOptions, read_aggregated, read_docs, read_gold_docs
from ..errors import WeakError
from ..tokens.gold import pipe_without_gold
from ..tokens.gold_index import GoldIndex
from .export import make_gold_docs, training_docs


@registry.readers("spacy_weak.Corpus.v1")
def make_training_reader(
    path: Path | None,
    labeller: str | None = None,
    aggregate: str | None = None,
    gold: Path | None = None,
    unlabelled: str | None = None,
    min_score: float | None = None,
) -> Callable[[Language], Iterator[Example]]:
    """Examples from an aggregated corpus, or from any corpus and a fitted `labeller`."""
    selected: list[Doc] = []  # labelling again for every epoch would take longer than training

    def read(nlp: Language) -> Iterator[Example]:
        if path is None:
            raise WeakError("spacy_weak.Corpus.v1 has no `path`. Set it with --paths.train.")
        if not selected:
            docs: Iterable[Doc] = read_aggregated(path, nlp, aggregate)
            if labeller is not None:
                pipeline = load_model(labeller)
                docs = pipe_without_gold(pipeline, list(read_docs(path, pipeline)))
            golds = read_gold_docs(gold, nlp, ReaderOptions()) if gold else None
            weak = training_docs(
                docs, aggregate=aggregate, gold=golds, unlabelled=unlabelled, min_score=min_score
            )
            if labeller is None:
                return make_examples(nlp, weak)
            selected.extend([Doc(nlp.vocab).from_bytes(doc.to_bytes()) for doc in weak])
        return make_examples(nlp, selected)

    return read


@registry.readers("spacy_weak.Gold.v1")
def make_gold_reader(
    path: Path | None,
    labels: Sequence[str] = (),
    text_key: str = "text",
    label_key: str | None = None,
    encoding: str | None = None,
    offsets: str | None = None,
) -> Callable[[Language], Iterator[Example]]:
    """Examples from gold in any format that the commands read. `labels`: all the classes."""

    def read(nlp: Language) -> Iterator[Example]:
        if path is None:
            raise WeakError("spacy_weak.Gold.v1 has no `path`. Set it with --paths.dev.")
        docs = read_docs(
            path, nlp, text_key=text_key, label_key=label_key, encoding=encoding, offsets=offsets
        )
        return make_examples(nlp, make_gold_docs(GoldIndex(docs).values(), labels))

    return read


def make_examples(nlp: Language, docs: Iterable[Doc]) -> Iterator[Example]:
    return (Example(nlp.make_doc(doc.text), doc) for doc in docs)
