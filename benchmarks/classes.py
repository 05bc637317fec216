"""`weak_naive_bayes` on the class vote sets: accuracy and speed beside the vote, skweak and
Snorkel, and its accuracy when the constants are chosen without the set that is scored."""

from collections import defaultdict
from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np
import spacy
from spacy.tokens import Span
lazy from skweak.generative import NaiveBayes as SkweakBayes
lazy from snorkel.labeling.model import LabelModel

from spacy_weak.models.classes.bayes import NaiveBayes
from spacy_weak.models.classes.decisions import stack_probabilities
from spacy_weak.models.classes.source_estimation import PriorConfig

from .report import make_parser, measure_cpu_time, print_table
from .span_data import VoteSet

OURS, MATRIX = "**`weak_naive_bayes`**", "from a matrix"
CHOICES = {
    "adjusted_accuracy": [0.4, 0.6, 0.8],
    "pseudo_count": [5, 10, 20],
    "shrinkage": [0, 0.1, 0.2],
    "majority_weight": [0.15, 0.3, 0.45],
    "bias_discount": [0, 0.4, 0.8],
    "baseline_agreement": [0.7, 0.8, 0.9],
    "word_weight": [1, 2, 4],
}


class ClassSet:
    def __init__(self, directory, nlp):
        votes = VoteSet.load(directory)
        self.name, self.rows, self.nlp = directory.name, votes.rows, nlp
        self.labels, self.sources = votes.meta["labels"], votes.meta["sources"]
        index = {label: label_index for label_index, label in enumerate(self.labels)}
        self.matrix = np.array(
            [[index.get(row["votes"].get(s), -1) for s in self.sources] for row in self.rows]
        )
        self.gold = np.array([index.get(row["gold"], -1) for row in self.rows])
        self.known = (self.gold != -1) & (self.matrix != -1).any(1)
        self.tested = self.known & [row["split"] == "test" for row in self.rows]

    def make_docs(self):
        docs = [self.nlp.make_doc(row["text"] or f"item{n}") for n, row in enumerate(self.rows)]
        # A crowd worker with no vote was not applied; a function always is.
        functions = dict.fromkeys(s for s in self.sources if not s.startswith("worker_"))
        for doc, row in zip(docs, self.rows, strict=True):
            for source, label in (functions | row["votes"]).items():
                doc.spans[source] = [Span(doc, 0, len(doc), label)] if label else []
        return docs

    def make_aggregator(self, factory="weak_naive_bayes", **config):
        config = {"labels": self.labels, "sources": self.sources, **config}
        return self.nlp.create_pipe(factory, config=config)


def compute_accuracy(scores, gold, scored=slice(None)):
    """Return the accuracy in percent. A tie counts as a fraction."""
    best = scores >= scores.max(1, keepdims=True) - 1e-9
    return 100 * (best / best.sum(1, keepdims=True))[np.arange(len(gold)), gold][scored].mean()


def run_on_docs(data):
    model, docs = data.make_aggregator(), data.make_docs()
    seconds, docs = measure_cpu_time(lambda: list(model.fit(docs).pipe(docs)))
    return seconds, np.array([[doc.cats[label] for label in data.labels] for doc in docs])


def run_on_matrix(model, matrix):
    return measure_cpu_time(lambda: model.fit_matrix(matrix).predict_proba(matrix))


def run_skweak(data):
    model, docs = SkweakBayes("out", data.labels), data.make_docs()
    seconds, docs = measure_cpu_time(lambda: (model.fit(docs), list(model.pipe(docs)))[1])
    predicted = [next(iter(doc.spans["out"].attrs["probs"].values()), {}) for doc in docs]
    return seconds, np.array([[row.get(label, 0) for label in data.labels] for row in predicted])


def run_snorkel(matrix, label_count):
    model = LabelModel(cardinality=label_count, verbose=False)
    fit = partial(model.fit, matrix, seed=0, progress_bar=False)
    return measure_cpu_time(lambda: (fit(), model.predict_proba(matrix))[1])


def compare_methods(sets, peers):
    scores, speed = defaultdict(dict), defaultdict(dict)
    for data in sets:
        matrix = data.matrix
        results = {"vote": run_on_matrix(data.make_aggregator("weak_class_majority"), matrix)}
        if "skweak" in peers:
            results["skweak"] = run_skweak(data)
        if "Snorkel" in peers:
            results["Snorkel"] = run_snorkel(matrix, len(data.labels))
        results["the paper's model"] = run_on_matrix(
            data.make_aggregator(emissions="multinomial"), matrix
        )
        results |= {MATRIX: run_on_matrix(data.make_aggregator(), matrix), OURS: run_on_docs(data)}
        for method, (_, predicted) in results.items():
            scores[data.name][method] = compute_accuracy(predicted, data.gold, data.tested)
        for peer, method_name in (("skweak", OURS), ("Snorkel", MATRIX)):
            speed[data.name][f"{method_name}, ms"] = 1000 * results[method_name][0]
            if peer in peers:
                speed[data.name][f"times faster than {peer}"] = (
                    results[peer][0] / results[method_name][0]
                )
    print_table(append_mean_row(scores))
    print_table(speed)


def run_leave_one_out(sets, constants):
    """Each set is scored with the constants that have the best mean accuracy on the others."""
    combinations = product(*(CHOICES[name] for name in constants))
    grid = [PriorConfig(**dict(zip(constants, v, strict=True))) for v in combinations]
    known, tested = np.zeros((2, len(sets), len(grid)))
    for row, data in enumerate(sets):
        aggregator, results = data.make_aggregator(), {}
        votes = aggregator.read(data.make_docs())
        for column, prior_config in enumerate(grid):
            if not data.rows[0]["text"]:
                prior_config = replace(prior_config, word_weight=0)
            if prior_config not in results:
                model = NaiveBayes(
                    aggregator.estimator.scheme, aggregator.estimator.settings, prior_config
                ).fit(votes)
                predicted = stack_probabilities([model.predict(votes)], data.labels)
                results[prior_config] = [
                    compute_accuracy(predicted, data.gold, x) for x in (data.known, data.tested)
                ]
            known[row, column], tested[row, column] = results[prior_config]
    chosen = (known.sum(0) - known).argmax(1)
    scores = {
        data.name: {
            "the defaults": row[grid.index(PriorConfig())],
            "left out": row[column],
            "worst constants": row.min(),
        }
        for data, row, column in zip(sets, tested, chosen, strict=True)
    }
    print_table(append_mean_row(scores))
    for column, count in zip(*np.unique(chosen, return_counts=True), strict=True):
        print(f"Chosen {count} times: {grid[column]}")


def compare_large_matrices(nlp):
    rng, rows = np.random.default_rng(0), {}
    for row_count, source_count, density in (
        (10_000, 10, 0.3),
        (100_000, 20, 1.0),
        (100_000, 100, 0.5),
        (1_000_000, 5, 0.5),
        (1_000_000, 20, 0.3),
    ):
        gold, matrix = rng.integers(0, 2, row_count), np.full((row_count, source_count), -1)
        for column, source_accuracy in enumerate(rng.uniform(0.55, 0.9, source_count)):
            voted = np.flatnonzero(rng.random(row_count) < density)
            matrix[voted, column] = gold[voted] ^ (rng.random(len(voted)) > source_accuracy)
        model = nlp.create_pipe("weak_naive_bayes", config={"labels": ["A", "B"]})
        results = {"Snorkel": run_snorkel(matrix, 2), "ours": run_on_matrix(model, matrix)}
        row = rows[f"{row_count:,} by {source_count}, {density:.0%} voted"] = {}
        for method, (seconds, predicted) in results.items():
            row[f"{method}, s"], row[f"{method}, accuracy"] = (
                seconds,
                compute_accuracy(predicted, gold),
            )
        row["times faster"] = results["Snorkel"][0] / results["ours"][0]
    print_table(rows, digits=2)


def append_mean_row(rows):
    columns = next(iter(rows.values()))
    return {**rows, "mean": {x: np.mean([row[x] for row in rows.values()]) for x in columns}}


def main():
    parser = make_parser(__doc__)
    parser.add_argument("part", choices=["compare", "leave-one-out", "matrices"])
    parser.add_argument("--sets", nargs="+", help="all of them, unless named")
    parser.add_argument("--constants", nargs="+", choices=list(CHOICES), default=list(CHOICES))
    parser.add_argument("--peers", nargs="*", default=["skweak", "Snorkel"])
    arguments, nlp = parser.parse_args(), spacy.blank("en")
    directory = arguments.data / "votes/classes"
    names = arguments.sets or sorted(path.name for path in directory.iterdir())
    sets = (ClassSet(directory / name, nlp) for name in names)
    if arguments.part == "leave-one-out":
        return run_leave_one_out(list(sets), arguments.constants)
    warm_up = np.random.default_rng(0).integers(-1, 2, (100, 5))  # imports are not timed
    run_on_matrix(nlp.create_pipe("weak_naive_bayes", config={"labels": ["A", "B"]}), warm_up)
    if "Snorkel" in arguments.peers:
        run_snorkel(warm_up, 2)
    return (
        compare_methods(sets, arguments.peers)
        if arguments.part == "compare"
        else compare_large_matrices(nlp)
    )


if __name__ == "__main__":
    main()
