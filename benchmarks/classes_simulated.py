"""`weak_naive_bayes` against the majority vote on a grid of simulated label matrices.

python -m benchmarks.classes_simulated [--seed N] [--gold N]
"""

import argparse
from collections import defaultdict
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np
import spacy

from .classes import compute_accuracy
from .report import print_table

ROW_COUNT = 2000
# A catch-all rule's vote rate on its own class, and on the other classes.
CATCH_ALL_RATES = {"catch-all": (0.9, 0.55), "broad catch-all": (0.95, 0.87)}
GRID = {
    "class_count": [2, 3, 6],
    "dominance": [0, 0.6, 0.85],
    "kind": ["unipolar", "multipolar", "mixed", *CATCH_ALL_RATES, "crowd", "confused crowd"],
    "accuracy": ["low", "high"],
    "coverage": [0.15, 0.6],
    "correlation": [0, 0.5],
}


class Cell(NamedTuple):
    """The parameters of one simulated label matrix."""

    class_count: int
    dominance: float  # the fraction of texts given to class 0 before the rest is split evenly
    kind: str
    accuracy: str
    coverage: float  # the mean recall of a unipolar source, or vote rate of a multipolar one
    correlation: float  # the probability that a source shares its random draw with its group


def iterate_cells() -> Iterator[Cell]:
    return (Cell(*values) for values in product(*GRID.values()))


def simulate_votes(cell: Cell, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return a label matrix (texts, sources) and the gold labels (texts,)."""
    class_count, is_accurate = cell.class_count, cell.accuracy == "high"
    gold = rng.integers(0, class_count, ROW_COUNT) * (rng.random(ROW_COUNT) >= cell.dominance)
    if cell.kind.endswith("crowd"):
        return simulate_crowd(cell, gold, rng), gold

    def draw_correlated(shared: np.ndarray) -> np.ndarray:
        return np.where(rng.random(ROW_COUNT) < cell.correlation, shared, rng.random(ROW_COUNT))

    columns = []
    for label in range(class_count * (cell.kind != "multipolar")):
        shared = rng.random(ROW_COUNT)
        for _ in range(rng.integers(1, 6)):
            recall = cell.coverage * rng.uniform(0.6, 1.4)
            error_ratio = rng.uniform(0.02, 0.15) if is_accurate else rng.uniform(0.1, 0.45)
            rate = recall * np.where(gold == label, 1, error_ratio)
            columns.append(np.where(draw_correlated(shared) < rate, label, -1))
    shared, shared_guess = rng.random((2, ROW_COUNT))
    for _ in range({"multipolar": 7, "mixed": 2}.get(cell.kind, 0)):
        informed_rate = rng.uniform(0.55, 0.9) if is_accurate else rng.uniform(0.2, 0.6)
        bias = rng.dirichlet(np.full(class_count, 6)).cumsum()[:-1]
        guess = bias.searchsorted(draw_correlated(shared_guess))
        vote = np.where(draw_correlated(shared) < informed_rate, gold, guess)
        columns.append(np.where(rng.random(ROW_COUNT) < cell.coverage, vote, -1))
    if cell.kind in CATCH_ALL_RATES:
        label = rng.integers(class_count)
        rate = np.where(gold == label, *CATCH_ALL_RATES[cell.kind])
        columns.append(np.where(rng.random(ROW_COUNT) < rate, label, -1))
    return np.array(columns).T, gold


def simulate_crowd(cell: Cell, gold: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return the votes of 40 workers with skewed activity: 3 or 7 votes per text.

    Errors are correlated by a random effect of each text on the log-odds of each class. A
    confused crowd casts 5 or 15 votes, and 30% of the texts of class 0 resemble class 1.
    """
    class_count, worker_count, is_confused = cell.class_count, 40, cell.kind == "confused crowd"
    vote_count = round(2 + (22 if is_confused else 8) * cell.coverage)
    activity = 1.5 * rng.normal(size=worker_count) + rng.gumbel(size=(ROW_COUNT, worker_count))
    workers = activity.argsort()[:, -vote_count:]
    ability = rng.uniform(0, 4 if cell.accuracy == "high" else 2.5, worker_count)
    signal = np.eye(class_count)[gold] + cell.correlation * rng.normal(
        size=(ROW_COUNT, class_count)
    )
    if is_confused:
        is_difficult = (gold == 0) & (rng.random(ROW_COUNT) < 0.3)
        signal[is_difficult, :2] += [-0.4, 0.4]
    bias = rng.normal(0, 0.5, (worker_count, class_count))
    scores = ability[workers, None] * signal[:, None] + bias[workers]
    matrix = np.full((ROW_COUNT, worker_count), -1)
    np.put_along_axis(matrix, workers, (scores + rng.gumbel(size=scores.shape)).argmax(2), 1)
    return matrix


def compute_gain(cell: Cell, seed: list[int], gold_count: int, nlp: spacy.Language) -> float:
    """Return the accuracy minus that of the majority vote, on the voted texts without gold."""
    matrix, gold = simulate_votes(cell, np.random.default_rng(seed))
    config = {"labels": [str(label) for label in range(cell.class_count)]}
    has_gold = np.arange(ROW_COUNT) < gold_count
    is_scored = (matrix != -1).any(1) & ~has_gold
    model = nlp.create_pipe("weak_naive_bayes", config=config)
    model.fit_matrix(matrix, gold=np.where(has_gold, gold, -1) if gold_count else None)
    majority = nlp.create_pipe("weak_class_majority", config=config).fit_matrix(matrix)
    model_accuracy, majority_accuracy = (
        compute_accuracy(x.predict_proba(matrix), gold, is_scored) for x in (model, majority)
    )
    return model_accuracy - majority_accuracy


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=2)
    parser.add_argument("--gold", type=int, default=0, help="the number of gold texts")
    arguments, nlp = parser.parse_args(), spacy.blank("en")
    gains = {
        cell: compute_gain(cell, [arguments.seed, index], arguments.gold, nlp)
        for index, cell in enumerate(iterate_cells())
    }
    groups = defaultdict(list)
    for cell, gain in gains.items():
        groups[cell.kind].append(gain)
    print_table(
        {
            kind: {
                "mean gain": np.mean(values),
                "worst": min(values),
                "below -2": f"{np.count_nonzero(np.less(values, -2))} of {len(values)}",
            }
            for kind, values in (groups | {"all": list(gains.values())}).items()
        }
    )
    for cell in sorted(gains, key=gains.__getitem__)[:5]:
        print(f"{gains[cell]:.1f} {cell}")


if __name__ == "__main__":
    main()
