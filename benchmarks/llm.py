"""`weak_llm` on a mock server beside spacy-llm, and the label models on selected texts."""

import random
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import spacy
from spacy.tokens import Span

from spacy_weak.llm.selection import Selection, UpstreamSources
from spacy_weak.tokens.labels import LabelScheme

from .report import make_parser, print_table
from .span_data import VoteSet

sys.path.append(str(Path(__file__).parents[1] / "tests"))
lazy from llm.mock_server import MockServer, quote_known_names
lazy from spacy_llm.models.rest.openai.model import OpenAI
lazy from spacy_llm.registry import registry

LABELS = {"PERSON": "a person's name", "LOC": "a place"}
CLASS_SETS = ["youtube", "sms", "trec", "chemprot"]
SPAN_SETS = ["conll03", "ncbi", "laptop", "wikigold"]
SELECTIONS = {
    "sample": Selection(0.2, []),
    "uncovered": Selection(None, ["uncovered"]),
    "disputed": Selection(None, ["disputed"]),
    "either": Selection(None, ["uncovered", "disputed"]),
}
MAX_TEXTS = 3_000


# Speed.


def build_weak_llm(url, cache):
    nlp = spacy.blank("en")
    config = {"labels": LABELS, "model": "gpt-4", "base_url": url, "cache": cache}
    nlp.add_pipe("weak_llm", config=config)
    return nlp


def build_spacy_llm(url):
    class Local(OpenAI):
        def _verify_auth(self):
            """Skip the check, which calls api.openai.com for any endpoint."""

    @registry.llm_models("Local.v1")
    def make_local_model():
        defaults = ("strict", "max_tries", "interval", "max_request_time")
        settings = {name: getattr(OpenAI, f"DEFAULT_{name.upper()}") for name in defaults}
        endpoint = f"{url}/chat/completions"
        return Local(name="gpt-4", endpoint=endpoint, config={}, context_length=None, **settings)

    nlp = spacy.blank("en")
    task = {"@llm_tasks": "spacy.NER.v3", "labels": list(LABELS), "label_definitions": LABELS}
    nlp.add_pipe("llm", config={"task": task, "model": {"@llm_models": "Local.v1"}})
    return nlp


def benchmark_speed(sizes):
    def handle_request(text, request):
        time.sleep(0.2)
        return (
            quote_known_names(text) if "response_format" in request else "1. Oslo | True | LOC | is"
        )

    def measure_throughput(nlp, size):
        texts = [f"Ada Lovelace came to Oslo on day {index}." for index in range(size)]
        server.requests.clear()
        start, cpu = time.perf_counter(), time.process_time()
        docs = list(nlp.pipe(texts))
        seconds, cpu = time.perf_counter() - start, time.process_time() - cpu
        assert all(doc.ents or doc.spans["weak_llm"] for doc in docs)
        calls = str(len(server.requests))
        return {"texts a second": size / seconds, "CPU s, with the mock": cpu, "calls": calls}

    rows = {}
    with MockServer(handle_request) as server:
        for size in sizes:
            with tempfile.TemporaryDirectory() as cache:
                for run in ("first", "second"):
                    rows[f"weak_llm, {size}, {run} run"] = measure_throughput(
                        build_weak_llm(server.url, cache), size
                    )
        rows[f"spacy-llm, {sizes[0]}"] = measure_throughput(build_spacy_llm(server.url), sizes[0])
    print_table(rows)


# Selected texts. The language model is simulated from the gold.


def simulate_votes(row, labels, is_spans, accuracy, rng):
    def add_label_noise(label, keep_probability):
        others = [other for other in labels if other != label]
        return rng.choice(others) if others and rng.random() > keep_probability else label

    if not is_spans:
        return [(0, len(row["words"]), add_label_noise(row["gold"], accuracy))]
    votes = [(a, b, add_label_noise(x, 0.95)) for a, b, x in row["gold"] if rng.random() < accuracy]
    covered = {token_index for start, end, _ in votes for token_index in range(start, end)}
    for token_index in range(len(row["words"])):
        if token_index not in covered and rng.random() < (1 - accuracy) * row["density"]:
            votes.append((token_index, token_index + 1, rng.choice(labels)))
    return votes


def load_dataset(directory, is_spans, nlp):
    """Return the rows, and Docs with the rules' votes."""
    votes = VoteSet.load(directory)
    rows = [row for row in votes.rows if row["gold"] is not None]
    rows = random.Random(0).sample(rows, min(len(rows), MAX_TEXTS))
    sources = votes.meta.get("standard_sources", votes.meta["sources"])
    if is_spans:
        density = sum(len(row["gold"]) for row in rows) / sum(len(row["words"]) for row in rows)
        rows = [row | {"density": density} for row in rows]
    for row in rows if not is_spans else ():
        row["words"] = row["text"].split() or ["_"]
        row["votes"] = {x: [(0, len(row["words"]), label)] for x, label in row["votes"].items()}
    docs = VoteSet(votes.name, votes.meta, rows).make_docs(nlp.vocab, sources)
    return rows, docs, votes.meta["labels"], sources


def compute_score_terms(nlp, rows, docs, labels, sources, is_spans):
    """Return each text's contribution to the numerator and denominator of F1 or accuracy."""
    factory = "weak_hmm" if is_spans else "weak_naive_bayes"
    model = nlp.create_pipe(factory, "merged", config={"labels": labels, "sources": sources})
    result = []
    for row, doc in zip(rows, model.fit(docs).pipe(docs), strict=True):
        predicted = [[span.start, span.end, span.label_] for span in doc.spans["merged"]]
        gold = row["gold"] if is_spans else [[0, len(doc), row["gold"]]]
        true_positives = sum(span in gold for span in predicted)
        result.append(
            (2 * true_positives, len(predicted) + len(gold)) if is_spans else (true_positives, 1)
        )
    return np.array(result)


def benchmark_selection(directory, is_spans, accuracy):
    nlp, rng = spacy.blank("en"), random.Random(0)
    rows, docs, labels, rules = load_dataset(directory, is_spans, nlp)
    llm_votes = [simulate_votes(row, labels, is_spans, accuracy, rng) for row in rows]
    upstream = UpstreamSources(rules, LabelScheme(labels), multilabel=False)

    def evaluate_selection(selected):
        for doc, votes, is_selected in zip(docs, llm_votes, selected, strict=True):
            doc.spans.pop("llm", None)
            if is_selected:
                doc.spans["llm"] = [Span(doc, *vote) for vote in votes]
        return compute_score_terms(
            nlp, rows, docs, labels, rules + ["llm"] * bool(selected.any()), is_spans
        )

    def compute_score(terms, texts=slice(None)):
        return 100 * terms[texts, 0].sum() / max(terms[texts, 1].sum(), 1)

    without_llm, with_llm = (
        evaluate_selection(np.full(len(docs), value)) for value in (False, True)
    )
    for name, selection in SELECTIONS.items():
        selected = np.array([selection.includes_doc(doc, upstream) for doc in docs])
        limited = evaluate_selection(selected)
        yield (
            name,
            {
                "selected, %": 100 * selected.mean(),
                "rules alone": compute_score(without_llm),
                "limited": compute_score(limited),
                "all selected": compute_score(with_llm),
                "selected texts: limited": compute_score(limited, selected),
                "selected texts: all selected": compute_score(with_llm, selected),
                "other texts: limited": compute_score(limited, ~selected),
                "other texts: rules alone": compute_score(without_llm, ~selected),
            },
        )


if __name__ == "__main__":
    parser = make_parser(__doc__)
    parser.add_argument("--only", choices=["speed", "classes", "spans"])
    parser.add_argument("--accuracy", type=float, default=0.85, help="of the simulated model")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    if arguments.only in (None, "speed"):
        benchmark_speed([100, 1_000])
    for task, names in (("classes", CLASS_SETS), ("spans", SPAN_SETS)):
        if arguments.only in (None, task):
            print_table(
                {
                    f"{name}, {selection}": row
                    for name in names
                    for selection, row in benchmark_selection(
                        arguments.data / "votes" / task / name, task == "spans", arguments.accuracy
                    )
                }
            )
