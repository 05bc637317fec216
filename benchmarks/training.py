"""Parsing and training for the benchmarks that run from raw text to a trained model."""

import shlex
from argparse import ArgumentParser
from functools import partial, reduce
from pathlib import Path
from tempfile import TemporaryDirectory

import spacy
from spacy.cli import app
from spacy.cli.train import train as run_training
from spacy.tokens import Doc, DocBin
from spacy.util import load_config, minibatch
from spacy.vocab import Vocab

import spacy_weak.cli.app  # noqa: F401  (registers `spacy weak`)
from spacy_weak.corpus.readers import read_docs
from spacy_weak.corpus.shards import Shard, ShardDirectory
from spacy_weak.tokens.gold import read_gold

from .report import make_parser, measure_cpu_time

ROOT = Path(__file__).parent.parent


def write_shards(docs: list[Doc], path: Path) -> None:
    """Write `docs` as a shard directory. A DocBin takes minutes for many span groups."""
    directory, batches = ShardDirectory(path), list(minibatch(docs, 1_000))
    with directory.lock():
        names = [directory.add("input", Shard.from_docs(batch)) for batch in batches]
        directory.commit(names, made_by={}, sizes=list(map(len, batches)))


def make_parser_with_cache(description: str) -> ArgumentParser:
    parser = make_parser(description)
    parser.add_argument(
        "--cache", type=Path, default=Path("corpus/benchmarks"), help="for parses and model outputs"
    )
    return parser


def read_wikigold(data: Path) -> list[tuple[str, list[tuple[int, int, str]]]]:
    """Return each document's words joined by spaces, and its entities by character offsets."""
    docs = read_docs(data / "wikigold/wikigold.conll.txt", spacy.blank("en"))
    return [
        (doc.text.rstrip(), list(map(partial(_to_char_offsets, doc), read_gold(doc).spans)))
        for doc in docs
    ]


def _to_char_offsets(doc: Doc, entity: tuple[int, int, str]) -> tuple[int, int, str]:
    span = doc[entity[0] : entity[1]]
    return span.start_char, span.end_char, entity[2].replace("PER", "PERSON")


def parse_with_cache(model: str, texts: list[str], file: Path, vocab: Vocab) -> list[Doc]:
    if not file.exists():
        file.parent.mkdir(parents=True, exist_ok=True)
        DocBin(docs=spacy.load(model).pipe(texts, batch_size=32)).to_disk(file)
    return list(DocBin().from_disk(file).get_docs(vocab))


def run_spacy_command(*arguments: object) -> float:
    """Run `spacy ...` in this process. Return its CPU seconds."""
    argv = list(map(str, arguments))
    seconds, exit_code = measure_cpu_time(partial(app, argv, standalone_mode=False))
    if exit_code:
        raise RuntimeError(f"`spacy {shlex.join(argv)}` exited with {exit_code}.")
    return seconds


def train_tagger(corpus: Path, output: Path, encoder: str, seed: int = 0) -> float:
    """Run the workflow's step `train_pipeline` on an aggregated corpus. Return its CPU seconds."""
    settings = f"--paths.train={corpus}", f"--paths.encoder={encoder}", f"--system.seed={seed}"
    return run_spacy_command("train", ROOT / "configs/tagger.cfg", "--output", output, *settings)


def train_pipeline(config: str, docs: list[Doc], overrides: dict) -> spacy.Language:
    """Return the last model of `spacy train`, without checkpoint selection or early stopping."""
    with TemporaryDirectory() as directory:
        files = {name: f"{directory}/{name}.spacy" for name in ("train", "dev")}
        DocBin(docs=docs).to_disk(files["train"])
        DocBin(docs=docs[:5]).to_disk(files["dev"])
        paths = {f"paths.{name}": file for name, file in files.items()}
        settings = {**paths, "training.patience": 0, "training.eval_frequency": 10_000, **overrides}
        merged = load_config(ROOT / config)
        for key, value in settings.items():  # overrides can't add a section
            *sections, name = key.split(".")
            reduce(lambda block, section: block.setdefault(section, {}), sections, merged)[name] = (
                value
            )
        merged.to_disk(f"{directory}/config.cfg")
        measure_cpu_time(run_training, f"{directory}/config.cfg", directory)
        return spacy.load(f"{directory}/model-last")
