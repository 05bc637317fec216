"""The speed of weak_etf_matcher on parsed text, rendering included.

    python -m benchmarks.etf_speed --data DIR [--documents N]

DIR holds gum/texts.jsonl. Speeds are thousands of tokens for each CPU second, the best of
several runs.
"""

import gc
from collections import Counter
from collections.abc import Callable
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import Any

import spacy
from spacy.language import Language
from spacy.matcher import DependencyMatcher
from spacy.tokens import Doc, Span

from benchmarks.report import make_parser, measure_cpu_time
from spacy_weak.etf import to_etf
from spacy_weak.util.files import read_json_lines

PATTERN_DIRECTORY = Path(__file__).parents[1] / "assets" / "patterns"


def measure_seconds(function: Callable[[], Any], runs: int = 5) -> float:
    return min(measure_cpu_time(function)[0] for _ in range(runs))


def measure_speed(step: Callable[[Doc], Any], docs: list[Doc], runs: int = 5) -> float:
    return sum(map(len, docs)) / measure_seconds(lambda: list(map(step, docs)), runs) / 1000


def measure_pipe_speed(component: Any, docs: list[Doc], runs: int = 5) -> float:
    return sum(map(len, docs)) / measure_seconds(lambda: list(component.pipe(docs)), runs) / 1000


def build_object_matchers(nlp: Language, verbs: list[str]) -> tuple[Any, Callable[[Doc], None]]:
    """Return an ETF matcher and a DependencyMatcher that both extract the objects of `verbs`."""
    etf = nlp.create_pipe("weak_etf_matcher", "etf")
    etf.add_patterns(
        {"id": pattern_id, "main": f"<dobj_{verb}>(?P<X>.*?)</dobj_{verb}>"}
        for pattern_id, verb in enumerate(verbs)
    )
    matcher = DependencyMatcher(nlp.vocab)
    for verb in verbs:
        head = {"RIGHT_ID": "verb", "RIGHT_ATTRS": {"LOWER": verb}}
        child = {"LEFT_ID": "verb", "REL_OP": ">", "RIGHT_ID": "x", "RIGHT_ATTRS": {"DEP": "dobj"}}
        matcher.add(verb, [[head, child]])

    def run_dependency_matcher(doc: Doc) -> None:
        objects = [doc[tokens[1]] for _, tokens in matcher(doc)]
        doc.spans["peer"] = [Span(doc, x.left_edge.i, x.right_edge.i + 1, "X") for x in objects]

    return etf, run_dependency_matcher


def compare_with_dependency_matcher(nlp: Language, inputs: dict[str, list[Doc]]) -> None:
    # The most frequent verbs come first, which is the worst case for the prefilter.
    counts = Counter(t.head.lower_ for doc in inputs["documents"] for t in doc if t.dep_ == "dobj")
    verbs = [verb for verb, _ in counts.most_common() if verb.isalpha()]
    print("| Input | Rules | ETF, call | ETF, pipe | DependencyMatcher | Ratio | Same spans |")
    print("|---|---|---|---|---|---|---|")
    for name, docs in inputs.items():
        for size in (1, 5, 20, 200):
            etf, run_dependency_matcher = build_object_matchers(nlp, verbs[:size])
            call_speed, pipe_speed = measure_speed(etf, docs), measure_pipe_speed(etf, docs)
            baseline_speed = measure_speed(
                run_dependency_matcher, docs, runs=5 if size < 200 else 1
            )
            etf_spans, baseline_spans = (
                {(i, span.start, span.end) for i, doc in enumerate(docs) for span in doc.spans[key]}
                for key in ("etf", "peer")
            )
            print(
                f"| {name} | {size} | {call_speed:,.0f} | {pipe_speed:,.0f} | "
                f"{baseline_speed:,.0f} | {min(call_speed, pipe_speed) / baseline_speed:.1f} | "
                f"{len(etf_spans & baseline_spans)} of {len(etf_spans | baseline_spans)} |"
            )


def concatenate_docs(sentences: list[Doc], size: int) -> Doc:
    parts, total = [], 0
    for sentence in cycle(sentences):
        if total >= size:
            break
        parts.append(sentence)
        total += len(sentence)
    return Doc.from_docs(parts, exclude=["spans", "tensor", "user_data"])


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument("--documents", type=int, help="use only the first N documents")
    args = parser.parse_args()
    records = read_json_lines(args.data / "gum" / "texts.jsonl")
    texts = [record["text"] for _, record in records][: args.documents]
    nlp = spacy.load("en_core_web_sm")
    docs: list[Doc] = []
    parse_seconds = measure_seconds(lambda: docs.extend(nlp.pipe(texts, batch_size=16)), runs=1)
    parser_speed = sum(map(len, docs)) / parse_seconds / 1000
    sentences = [sentence.as_doc() for doc in docs for sentence in doc.sents]
    gc.freeze()  # or collecting the libraries' objects takes longer than the runs
    inputs = {"documents": docs, "sentences": sentences}
    print(f"{sum(map(len, docs)):,} tokens, {len(docs)} documents, {len(sentences):,} sentences")
    print(f"en_core_web_sm: {parser_speed:.1f}; to_etf alone: {measure_speed(to_etf, docs):,.0f}\n")

    paper = nlp.create_pipe("weak_etf_matcher", "paper")
    paper.add_file(PATTERN_DIRECTORY / "risk.toml")
    paper.add_file(PATTERN_DIRECTORY / "criminal.toml")
    speed = measure_speed(paper, docs, runs=1)
    print(f"Six patterns, first run: {speed:,.0f} ({speed / parser_speed:.0f} times the parser)")
    for name, input_docs in inputs.items():
        speed = min(measure_speed(paper, input_docs), measure_pipe_speed(paper, input_docs))
        print(f"Six patterns, {name}: {speed:,.0f} ({speed / parser_speed:.0f} times the parser)")

    # After this prefix, pattern 5 extracts every noun phrase and pattern 4 has work to do.
    prefix_doc = nlp("These are the risks: frequent changes might lead to delivery slippage.")
    print("\n| Tokens | Six patterns, ms | With 'risks:' at the top, ms |\n|---|---|---|")
    block = concatenate_docs(
        sentences, 10_000
    )  # repeated, so that both sizes hold the same work per token
    for size in (10_000, 100_000):
        long = [concatenate_docs([*start, *[block] * 10], size) for start in ([], [prefix_doc])]
        cells = [f"{1000 * measure_seconds(partial(paper, doc), runs=3):.1f}" for doc in long]
        print(f"| {size:,} | {' | '.join(cells)} |")
    print()
    compare_with_dependency_matcher(nlp, inputs)


if __name__ == "__main__":
    main()
