"""The CPU time of `apply` against a bare `nlp.pipe`, and its peak memory by corpus size."""

import tempfile
from collections import deque
from pathlib import Path

from spacy.language import Language

from spacy_weak.corpus.predictions import PredictionWriter
from spacy_weak.ml.spacy_models import load_pipeline
from spacy_weak.runs.executor import RunOptions
from spacy_weak.runs.inference import apply_pipeline
from spacy_weak.util.files import read_json_lines

from .report import make_parser, measure_cpu_time, print_table
from .scale import write_corpus
from .workload import run_module


def measure_overhead(nlp: Language, corpus: Path, repeat_count: int) -> dict[str, dict[str, float]]:
    """Return the lowest CPU time of each way to predict. Each repeat runs all of them."""
    texts = [record["text"] for _, record in read_json_lines(corpus)]
    deque(nlp.pipe(texts[:200]), maxlen=0)
    seconds: dict[str, list[float]] = {}
    for name in ["nlp.pipe", "out.jsonl", "out.csv", "out.spacy"] * repeat_count:
        if name == "nlp.pipe":
            duration, _ = measure_cpu_time(deque, nlp.pipe(texts), 0)
        else:
            writer = PredictionWriter.from_path(corpus.with_name(name))
            duration, _ = measure_cpu_time(apply_pipeline, nlp, corpus, writer, RunOptions())
        seconds.setdefault(name, []).append(duration)
    baseline = min(seconds["nlp.pipe"])
    return {name: {"CPU s": min(x), "ratio": min(x) / baseline} for name, x in seconds.items()}


def main():
    parser = make_parser(__doc__)
    parser.add_argument("model", help="a trained model, or a fitted labeller")
    parser.add_argument("--tokens", type=int, default=20_000, help="to time; 0 for no timing")
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--memory", type=int, nargs="*", default=[], help="token counts")
    arguments = parser.parse_args()
    records = read_json_lines(arguments.data / "gum/texts.jsonl")
    texts = [text for _, record in records for text in record["text"].split(". ")]
    with tempfile.TemporaryDirectory() as directory:
        corpus = Path(directory, "texts.jsonl")
        # Memory comes first, since a child's peak includes the size of its parent.
        for token_count in arguments.memory:
            write_corpus(texts, token_count, corpus)  # each text has one new word
            output = corpus.with_name("out.csv")
            _, memory = run_module("spacy", "weak", "apply", arguments.model, corpus, output)
            print(f"{token_count:,} tokens: {memory:.0f} MB")
        if arguments.tokens:
            write_corpus(texts, arguments.tokens, corpus)
            nlp = load_pipeline(arguments.model)
            print_table(measure_overhead(nlp, corpus, arguments.repeats), digits=2)


if __name__ == "__main__":
    main()
