"""Which texts to annotate: selection strategies at equal words of gold, against a random sample.

The end model is a stand-in: a logistic regression on the frozen default encoder, fitted on the
weak labels and then continued on the gold. Each draw splits a sample of the train and valid texts
into a pool and a held-out third. The score is accuracy for classes, and entity F1 for spans.
"""

import random
from itertools import accumulate, takewhile

import numpy as np
import spacy
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from spacy_weak import analyze
from spacy_weak.ml.embeddings import Embeddings
from spacy_weak.ml.encoder import Encoder
from spacy_weak.ml.layers import DEFAULT_ENCODER, DEFAULT_WINDOW
from spacy_weak.ml.words import split_words
from spacy_weak.models.classes.decisions import stack_probabilities
from spacy_weak.tokens.posterior import UNVOTED
from spacy_weak.util.cache import get_cache_directory, hash_values

from .classes import ClassSet
from .report import make_parser, print_table
from .span_data import VoteSet

MAX_WORDS = 20_000  # of each set
GOLD_SIZES = 50, 200  # in texts of the mean length
L2_PENALTY = 0.1


def sample_rows(rows: list[dict], count_words) -> list[dict]:
    """Return a fixed sample of the rows outside the test split, of up to MAX_WORDS words."""
    rows = [row for row in rows if row["split"] != "test" and count_words(row)]
    random.Random(0).shuffle(rows)
    totals = takewhile(lambda total: total <= MAX_WORDS, accumulate(map(count_words, rows)))
    return rows[: len(list(totals))]


def embed_words(texts: list[list[str]]) -> np.ndarray:
    """Return the vector of each word, from a cache file after the first call."""
    path = get_cache_directory() / f"selection-{hash_values(DEFAULT_ENCODER, texts)}.npy"
    if not path.exists():
        vectors, _ = Encoder.from_pretrained(DEFAULT_ENCODER, DEFAULT_WINDOW).encode_words(texts)
        path.parent.mkdir(parents=True, exist_ok=True)
        np.save(path, vectors.astype(np.float16))
    return np.load(path).astype(np.float32)


class ClassTask:
    """The stand-in's instances are texts."""

    def __init__(self, directory, nlp):
        data = ClassSet(directory, nlp)
        data.rows = sample_rows(data.rows, lambda row: len(nlp.make_doc(row["text"])))
        self.docs, self.class_count = data.make_docs(), len(data.labels)
        self.vectors = Embeddings(DEFAULT_ENCODER).embed_texts(
            [split_words(doc)[0] for doc in self.docs]
        )
        self.doc_indices = np.arange(len(self.docs))
        self.gold = np.array([data.labels.index(row["gold"]) for row in data.rows])
        self.aggregator = model = data.make_aggregator().fit(self.docs)
        (posterior,) = model.estimator.predict(model.read(self.docs))
        self.weak = stack_probabilities([posterior], data.labels).argmax(1)
        self.has_weak_label = posterior.status != UNVOTED

    def compute_score(self, predicted, mask):
        return 100 * np.mean(predicted == self.gold[mask])


class SpanTask:
    """The stand-in's instances are tokens. Tag 0 is O, odd tags are B, and even tags are I."""

    def __init__(self, directory, nlp):
        data = VoteSet.load(directory)
        data.rows = sample_rows(data.rows, lambda row: len(row["words"]))
        self.labels, sources = data.meta["labels"], data.meta["standard_sources"]
        self.docs, self.class_count = data.make_docs(nlp.vocab, sources), 2 * len(self.labels) + 1
        self.vectors = embed_words([row["words"] for row in data.rows])
        self.doc_indices = np.arange(len(self.docs)).repeat(list(map(len, self.docs)))
        self.gold = self.encode_tags(row["gold"] for row in data.rows)
        model = nlp.create_pipe("weak_hmm", config={"labels": self.labels, "sources": sources})
        self.aggregator = model.fit(self.docs)
        self.weak = self.encode_tags(
            [(span.start, span.end, span.label_) for span in doc.spans[model.name]]
            for doc in model.pipe(self.docs)
        )
        self.has_weak_label = np.ones(len(self.weak), bool)

    def encode_tags(self, spans_by_doc):
        doc_tags = [np.zeros(len(doc), int) for doc in self.docs]
        for tags, spans in zip(doc_tags, spans_by_doc, strict=True):
            for start, end, label in spans:
                tags[start:end] = 2 * self.labels.index(label) + 2
                tags[start] -= 1
        return np.concatenate(doc_tags)

    def compute_score(self, predicted, mask):
        found, expected = (
            decode_spans(tags, self.doc_indices[mask]) for tags in (predicted, self.gold[mask])
        )
        return 200 * len(found & expected) / (len(found) + len(expected))


def decode_spans(tags, doc_indices) -> set[tuple[int, int, int]]:
    labels = (tags + 1) // 2
    is_start = (tags % 2 == 1) | (np.diff(labels, prepend=-1) != 0)
    starts = np.flatnonzero(is_start | (np.diff(doc_indices, prepend=-1) != 0))
    spans = zip(starts, [*starts[1:], len(tags)], labels[starts], strict=True)
    return {span for span in spans if span[2]}


def fit_weights(features, targets, initial_weights):
    """Fit a logistic regression, with an L2 penalty on the distance from `initial_weights`."""
    one_hot = np.eye(initial_weights.shape[1], dtype=np.float32)[targets]

    def compute_loss(flat_change):
        change = flat_change.reshape(initial_weights.shape).astype(np.float32)
        log_probabilities = log_softmax(features @ (initial_weights + change), axis=1)
        loss = L2_PENALTY / 2 * (change**2).sum() - (one_hot * log_probabilities).sum()
        gradient = features.T @ (np.exp(log_probabilities) - one_hot) + L2_PENALTY * change
        return float(loss), gradient.ravel().astype(float)

    start, options = np.zeros(initial_weights.size), {"maxiter": 30, "maxcor": 5}
    change = minimize(compute_loss, start, jac=True, method="L-BFGS-B", options=options).x
    return initial_weights + change.reshape(initial_weights.shape).astype(np.float32)


def rank_pool(task, pool, probabilities) -> dict:
    """Return each strategy's order, as indices into `pool`, which is shuffled."""
    docs = [task.docs[index] for index in pool]
    analysis, lengths = analyze(task.aggregator, docs), np.array(list(map(len, docs)))
    index_by_doc = {doc: index for index, doc in enumerate(docs)}

    def rank_by_mean(instance_values):
        sums = np.bincount(task.doc_indices, instance_values)[pool]
        return np.argsort(-sums / np.bincount(task.doc_indices)[pool], kind="stable")

    weak_probability = probabilities[np.arange(len(task.weak)), task.weak]
    second, first = np.sort(probabilities)[:, -2:].T
    return {
        "random": range(len(lengths)),
        "`worth_labelling`": [index_by_doc[doc] for doc in analysis.worth_labelling(len(docs))],
        "label model's uncertainty": np.argsort(-analysis.uncertainty, kind="stable"),
        "disagreement": rank_by_mean((1 - weak_probability) * task.has_weak_label),
        "stand-in's uncertainty": rank_by_mean(1 - first + second),
    }


def measure_draw(task, features, seed: int) -> dict[tuple[int, str], float]:
    """Return the held-out score for each gold size and strategy."""
    shuffled = np.random.default_rng(seed).permutation(len(task.docs))
    pool, lengths = shuffled[len(shuffled) // 3 :], np.array(list(map(len, task.docs)))
    is_held_out = ~np.isin(task.doc_indices, pool)
    is_weak = task.has_weak_label & ~is_held_out
    zeros = np.zeros((features.shape[1], task.class_count), np.float32)
    weak_weights = fit_weights(features[is_weak], task.weak[is_weak], zeros)

    def score_weights(weights):
        return task.compute_score((features[is_held_out] @ weights).argmax(1), is_held_out)

    scores = {(size, "no gold"): score_weights(weak_weights) for size in GOLD_SIZES}
    for name, order in rank_pool(task, pool, softmax(features @ weak_weights, axis=1)).items():
        ranked = pool[order]
        for size in GOLD_SIZES:
            selected = ranked[lengths[ranked].cumsum() <= size * lengths.mean()]
            is_gold = np.isin(task.doc_indices, selected)
            weights = fit_weights(features[is_gold], task.gold[is_gold], weak_weights)
            scores[size, name] = score_weights(weights)
    return scores


SETS = {
    "trec": (ClassTask, "classes"),
    "wikigold": (SpanTask, "spans"),
    "laptop": (SpanTask, "spans"),
    "youtube": (ClassTask, "classes"),
    "sms": (ClassTask, "classes"),
    "restaurants": (SpanTask, "spans"),
}


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument("--draws", type=int, default=6)
    parser.add_argument("--sets", nargs="+", choices=list(SETS), default=list(SETS))
    arguments = parser.parse_args()
    nlp, rows = spacy.blank("en"), {}
    for name in arguments.sets:
        task_type, directory = SETS[name]
        task = task_type(arguments.data / "votes" / directory / name, nlp)
        centered = task.vectors - task.vectors.mean(0)
        centered /= np.linalg.norm(centered, axis=1).mean()
        features = np.pad(centered, ((0, 0), (0, 1)), constant_values=0.2)  # for the bias
        draws = [measure_draw(task, features, seed) for seed in range(arguments.draws)]
        for size, strategy in sorted(draws[0], key=lambda key: key[0]):
            scores = np.array([draw[size, strategy] for draw in draws])
            gains = scores - [draw[size, "random"] for draw in draws]
            standard_error = gains.std(ddof=1) / len(gains) ** 0.5
            cell = f"{gains.mean():+.1f} ± {standard_error:.1f}"
            is_baseline = strategy in ("no gold", "random")
            rows.setdefault(f"{size}: {strategy}", {})[name] = (
                scores.mean() if is_baseline else cell
            )
    print_table(rows)


if __name__ == "__main__":
    main()
