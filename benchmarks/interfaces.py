"""Every component through `nlp(doc)`, `nlp.pipe` and the commands, compared with skweak.

The same parsed text (WikiGold and GUM) is split into sentences, which simulate tweets, left as
articles, and joined into one book. Then benchmarks.functions times each type of source alone.
"""

import gc
import tempfile
from collections import defaultdict
from pathlib import Path

import skweak
import spacy
from spacy.tokens import Doc, DocBin

from spacy_weak.ml.spacy_models import load_pipeline
from spacy_weak.runs.user_code import import_code
from spacy_weak.tokens.votes import read_votes, write_votes
from spacy_weak.util.files import read_json_lines

from . import functions
from .report import measure_cpu_time, print_table
from .training import make_parser_with_cache, parse_with_cache, read_wikigold
from .workload import LABELS, make_skweak_annotator, run_module, run_weak_command, write_sources

_SAMPLE = 1000  # documents, for the timings within this process


def load_parsed_articles(data: Path, cache: Path, vocab) -> list[Doc]:
    texts = {
        "wikigold": [text for text, _ in read_wikigold(data)],
        "gum": [record["text"] for _, record in read_json_lines(data / "gum/texts.jsonl")],
    }
    files = ((part, cache / f"{name}.spacy") for name, part in texts.items())
    return [
        doc for part, file in files for doc in parse_with_cache("en_core_web_sm", part, file, vocab)
    ]


def time_call_and_pipe(name, component, peer_component, make_docs, rows, column):
    """Record thousands of tokens per second and the speedup over skweak, for call and pipe."""
    for method in ("call", "pipe"):
        seconds = []
        for pipe in filter(None, (component, peer_component)):
            docs = make_docs()
            run = pipe.pipe(docs) if method == "pipe" else map(pipe, docs)
            seconds.append(measure_cpu_time(list, run)[0])
        speed = f"{sum(map(len, docs)) / seconds[0] / 1000:,.0f}"
        rows[f"{name}, {method}"][column] = speed + (
            f" ({seconds[1] / seconds[0]:.1f}×)" if peer_component else ""
        )


def time_components(directory, docs, rows, column):
    import_code(directory / "code.py")
    nlp = load_pipeline(str(directory / "labeller.cfg"))
    nlp.remove_pipe("weak_hmm")
    packed = DocBin(docs=docs[:_SAMPLE]).to_bytes()

    def load_docs():
        return list(DocBin().from_bytes(packed).get_docs(nlp.vocab))

    time_call_and_pipe(
        "all sources", nlp, make_skweak_annotator(directory), load_docs, rows, column
    )
    spans, classes = list(nlp.pipe(load_docs())), load_docs()
    for doc, span_doc in zip(classes, spans, strict=True):
        for name in nlp.pipe_names:
            write_votes(doc, name, [(0, len(doc), x) for _, _, x in read_votes(span_doc, name)[:1]])

    def remove_aggregates(docs):
        for doc in docs:
            for name in set(doc.spans) - set(nlp.pipe_names):
                del doc.spans[name]
        return docs

    aggregators = {
        "weak_hmm": (spans, skweak.generative.HMM),
        "weak_majority": (spans, skweak.voting.SequentialMajorityVoter),
        "weak_naive_bayes": (classes, skweak.generative.NaiveBayes),
        "weak_class_majority": (classes, skweak.voting.MajorityVoter),
    }
    for factory, (voted_docs, peer_class) in aggregators.items():
        component, peer_component = (
            nlp.create_pipe(factory, config={"labels": LABELS}),
            peer_class("peer", LABELS),
        )
        component.fit(remove_aggregates(voted_docs))
        if "majority" not in factory:
            measure_cpu_time(peer_component.fit, voted_docs)
        component(voted_docs[0][:].as_doc())
        time_call_and_pipe(
            f"`{factory}`",
            component,
            peer_component,
            lambda voted_docs=voted_docs: remove_aggregates(voted_docs),
            rows,
            column,
        )


def time_commands(directory, docs, rows, column):
    DocBin(docs=docs).to_disk(directory / "parsed.spacy")
    run_module(
        "spacy",
        "weak",
        "parse",
        "blank:en",
        directory / "parsed.spacy",
        directory / f"{column}.parsed",
    )
    peer_seconds, _ = run_module(
        "benchmarks.workload", directory, directory / "parsed.spacy", directory / "peer.spacy"
    )
    rows["skweak"][column] = f"{peer_seconds:.1f}"
    for name, source in (("shards", f"{column}.parsed"), ("the same DocBin", "parsed.spacy")):
        seconds, _ = run_weak_command(
            "aggregate", directory, directory / source, directory / f"{column} {name}"
        )
        rows[f"`aggregate` from {name}"][column] = f"{seconds:.1f} ({peer_seconds / seconds:.1f}×)"


def main():
    parser = make_parser_with_cache(__doc__)
    parser.add_argument("--parts", nargs="+", default=["components", "commands", "functions"])
    parser.add_argument("--copies", type=int, default=3, help="of the text, for the commands")
    arguments = parser.parse_args()
    articles = load_parsed_articles(arguments.data, arguments.cache, spacy.blank("en").vocab)
    shapes = {
        "sentences": [sentence.as_doc() for doc in articles for sentence in doc.sents],
        "articles": articles,
        "book": [Doc.from_docs(articles)],
    }
    gc.freeze()
    speeds, seconds = defaultdict(dict), defaultdict(dict)
    with tempfile.TemporaryDirectory() as temporary:
        for count in (5, 50):
            write_sources(arguments.data, directory := Path(temporary, str(count)), count)
            for shape, docs in shapes.items():
                if "components" in arguments.parts:
                    time_components(directory, docs, speeds, f"{shape}, {count}")
                if "commands" in arguments.parts:
                    time_commands(directory, docs * arguments.copies, seconds, f"{shape}, {count}")
    print_table(speeds)
    print_table(seconds)
    if "functions" in arguments.parts:
        functions.compare_sources(arguments.data, arguments.cache)


if __name__ == "__main__":
    main()
