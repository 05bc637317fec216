"""Docs with votes, written by hand or sampled from a known model."""

import re

import numpy as np
from spacy.tokens import Doc, Span

from spacy_weak.tokens.votes import read_votes, write_votes

LABELS = ["LOC", "ORG", "PER"]


def parse_votes(notation):
    """Parse a string such as "PER[0:1] !ORG[2:4]" into votes."""
    return [(int(a), int(b), x) for x, a, b in re.findall(r"(\S+)\[(\d+):(\d+)\]", notation)]


def make_doc_with_votes(nlp, text, **sources):
    """Make a Doc. Each source has votes such as "PER[0:1]", or bare labels for the whole text."""
    doc = Doc(nlp.vocab, text.split())
    for name, notation in sources.items():
        write_votes(
            doc, name, parse_votes(notation) or [(0, len(doc), x) for x in notation.split()]
        )
    return doc


def format_votes(doc, group="out"):
    return " ".join(f"{label}[{a}:{b}]" for a, b, label in read_votes(doc, group))


def fit_and_annotate(nlp, factory, docs, labels=LABELS, gold=None, **config):
    """Fit an aggregator called "out" and label the Docs with it."""
    aggregator = nlp.create_pipe(factory, "out", config={"labels": labels, **config})
    list(aggregator.fit(docs, gold=gold).pipe(docs))
    return aggregator


def get_parameters(aggregator):
    return aggregator.estimator.label_model.models[0].parameters


def simulate_span_corpus(nlp, sources, n_docs=300, seed=0):
    """Simulate Docs with gold `ents`. A source is (recall, label accuracy, false vote rate)."""
    rng = np.random.default_rng(seed)
    docs = []
    for _ in range(n_docs):
        words, gold = [], []
        for _ in range(3):
            words += [f"w{index}" for index in rng.integers(0, 200, rng.integers(2, 8))]
            length = int(rng.integers(1, 4))
            gold.append((len(words), len(words) + length, str(rng.choice(LABELS))))
            words += [f"N{index}" for index in rng.integers(0, 10**6, length)]
        doc = Doc(nlp.vocab, [*words, "."])
        doc.ents = [Span(doc, *span) for span in gold]
        outside = [token.i for token in doc if token.ent_iob_ == "O"]
        for name, (recall, accuracy, noise) in sources.items():
            votes = [
                (a, b, x if rng.random() < accuracy else str(rng.choice(sorted({*LABELS} - {x}))))
                for a, b, x in gold
                if rng.random() < recall
            ]
            false_votes = [
                (i, i + 1, str(rng.choice(LABELS))) for i in outside if rng.random() < noise
            ]
            write_votes(doc, name, votes + false_votes)
        docs.append(doc)
    return docs


def compute_f1(docs, group="out"):
    predicted = {(i, *vote) for i, doc in enumerate(docs) for vote in read_votes(doc, group)}
    gold = {(i, e.start, e.end, e.label_) for i, doc in enumerate(docs) for e in doc.ents}
    return 2 * len(predicted & gold) / (len(predicted) + len(gold))


def make_random_docs(nlp, seed, vote_labels, n_docs=6, max_length=7):
    """Make Docs with random votes that overlap, repeat and conflict."""
    rng = np.random.default_rng(seed)
    docs = []
    for _ in range(n_docs):
        doc = Doc(
            nlp.vocab, [str(w) for w in rng.choice(["a", "B", "c"], rng.integers(1, max_length))]
        )
        for name in "pqr":
            starts = rng.integers(0, len(doc), rng.integers(0, 3)).tolist()
            ends = [int(rng.integers(start + 1, len(doc) + 1)) for start in starts]
            if rng.random() < 0.9:
                write_votes(
                    doc,
                    name,
                    [
                        (a, b, str(rng.choice(vote_labels)))
                        for a, b in zip(starts, ends, strict=True)
                    ],
                )
        docs.append(doc)
    return docs
