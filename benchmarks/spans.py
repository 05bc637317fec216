"""`weak_hmm` beside skweak on the span vote sets: F1, robustness, calibration and speed."""

from collections import Counter, defaultdict

import numpy as np
import skweak
import spacy
from spacy.tokens import Span

from .report import make_parser, measure_cpu_time, print_table
from .span_data import SETS, VoteSet


def make_runner(nlp, docs, labels, sources, gold=None, factory="weak_hmm", **config):
    config = {"labels": labels, "sources": sources, **config}
    model = nlp.create_pipe(factory, name="out", config=config)
    return lambda: list(model.fit(docs, gold=gold).pipe(docs))


def read_scored_spans(docs):
    return [
        [
            (span.start, span.end, span.label_, score)
            for span, score in zip(doc.spans["out"], doc.spans["out"].attrs["scores"], strict=True)
        ]
        for doc in docs
    ]


def run_skweak_hmm(docs, labels):
    model = skweak.generative.HMM("out", labels)
    model.fit(docs)
    return list(model.pipe(docs))


def read_skweak_spans(docs):
    """Return the spans. A span's score is the mean probability of its tags."""

    def score_span(span, probs):
        tags = [("I-" if token.i > span.start else "B-") + span.label_ for token in span]
        return np.mean([probs[t.i].get(tag, 0) for t, tag in zip(span, tags, strict=True)])

    return [
        [
            (s.start, s.end, s.label_, score_span(s, doc.spans["out"].attrs["probs"]))
            for s in doc.spans["out"]
        ]
        for doc in docs
    ]


def compute_span_majority(row, sources):
    """Select spans by vote count, then by length; a tie between labels goes to the first."""
    counts = Counter(tuple(vote) for source in sources for vote in row["votes"].get(source, ()))
    selected = []
    for vote in sorted(counts, key=lambda vote: (-counts[vote], vote[0] - vote[1])):
        if all(vote[1] <= start or end <= vote[0] for start, end, _ in selected):
            selected.append(vote)
    return selected


def add_copied_sources(docs, source):
    names = [f"copy_{index}" for index in range(5)]
    for doc in docs:
        for name in names:
            doc.spans.pop(name, None)
            if source in doc.spans:
                doc.spans[name] = list(doc.spans[source])
    return names


def add_random_sources(docs, labels, rng):
    names = [f"random_{index}" for index in range(3)]
    for doc in docs:
        for name in names:
            starts = np.flatnonzero(rng.random(len(doc)) < 0.04).tolist()
            ends = (min(start + int(rng.integers(1, 4)), len(doc)) for start in starts)
            doc.spans[name] = [
                Span(doc, start, end, str(rng.choice(labels)))
                for start, end in zip(starts, ends, strict=True)
            ]
    return names


def sample_gold_docs(votes, docs, rng):
    """Sample fifty documents from outside the test split, with their gold as entities."""
    non_test_indices = [index for index, row in enumerate(votes.rows) if row["split"] != "test"]
    indices = rng.choice(non_test_indices, 50, replace=False).tolist()
    for index in indices:
        docs[index].ents = [Span(docs[index], *span) for span in votes.rows[index]["gold"]]
    return [docs[index] for index in indices]


def measure_dataset(votes, splits, f1, error, speed):
    nlp, rng, name = spacy.blank("en"), np.random.default_rng(0), votes.name
    labels, standard = votes.meta["labels"], votes.meta["standard_sources"]

    def compute_f1(docs, sources=standard, **config):
        return votes.compute_f1(
            read_scored_spans(make_runner(nlp, docs, labels, sources, **config)()), splits
        )

    docs = votes.make_docs(nlp.vocab, standard)
    voter = skweak.voting.SequentialMajorityVoter("out", labels)
    f1["skweak vote"][name] = votes.compute_f1(read_skweak_spans(list(voter.pipe(docs))), splits)
    docs = votes.make_docs(nlp.vocab, standard)
    skweak_seconds, docs = measure_cpu_time(run_skweak_hmm, docs, labels)
    f1["skweak HMM"][name] = votes.compute_f1(read_skweak_spans(docs), splits)
    error["skweak HMM"][name] = votes.compute_calibration_error(read_skweak_spans(docs), splits)
    f1["span vote"][name] = votes.compute_f1(
        [compute_span_majority(row, standard) for row in votes.rows], splits
    )

    docs = votes.make_docs(nlp.vocab, standard)
    compute_f1(docs, states="BIO", n_iter=1)  # imports are not timed
    f1["`weak_majority`"][name] = compute_f1(docs, factory="weak_majority")
    f1['`weak_hmm`, `states = "BIO"`'][name] = compute_f1(docs, states="BIO")
    seconds = []
    for _ in range(3):
        docs = votes.make_docs(nlp.vocab, standard)
        seconds.append(measure_cpu_time(make_runner(nlp, docs, labels, standard))[0])
    speed["skweak HMM, ms"][name] = 1000 * skweak_seconds
    speed["`weak_hmm`, ms"][name] = 1000 * np.median(seconds)
    speed["times faster"][name] = skweak_seconds / np.median(seconds)
    f1["**`weak_hmm`**"][name] = votes.compute_f1(read_scored_spans(docs), splits)
    error["`weak_hmm`"][name] = votes.compute_calibration_error(read_scored_spans(docs), splits)

    f1["with `use_text = false`"][name] = compute_f1(docs, use_text=False)
    copied = (
        compute_f1(docs, standard + add_copied_sources(docs, source)) for source in standard[:4]
    )
    f1["with 5 copies of one of 4 sources (worst)"][name] = min(copied)
    f1["with 3 random sources"][name] = compute_f1(
        docs, standard + add_random_sources(docs, labels, rng)
    )
    draws = [compute_f1(docs, gold=sample_gold_docs(votes, docs, rng)) for _ in range(3)]
    f1["with 50 gold documents (mean of 3)"][name] = np.mean(draws)
    f1["with 50 gold documents (worst)"][name] = min(draws)
    error["`weak_hmm`, 50 gold documents"][name] = votes.compute_calibration_error(
        read_scored_spans(docs), splits
    )


def main():
    parser = make_parser(__doc__)
    parser.add_argument("--splits", nargs="+", default=["test"], help="the splits to score")
    arguments = parser.parse_args()
    f1, error, speed = (defaultdict(dict) for _ in range(3))
    for name in SETS:
        votes = VoteSet.load(arguments.data / "votes/spans" / name)
        measure_dataset(votes, arguments.splits, f1, error, speed)
    print_table(f1, digits=2, mean=True)
    print_table(error, digits=3, mean=True)
    print_table(speed, digits=0)


if __name__ == "__main__":
    main()
