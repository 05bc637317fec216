"""Leave-one-set-out selection of the segment model's constants, and ablations.

No test split is read. Each set is also scored on random subsets of its sources and documents.
"""

from contextlib import ExitStack
from itertools import product
from unittest.mock import patch

import numpy as np
import spacy

from spacy_weak.models.spans import preprocessing, segment_em, segments
from spacy_weak.models.spans.majority import SpanMajority
from spacy_weak.tokens.labels import LabelScheme
from spacy_weak.tokens.posterior import ACCEPTED, UNDECIDED
from spacy_weak.tokens.votes import Votes
from spacy_weak.ty import Settings

from .report import make_parser, print_table
from .span_data import SETS, VoteSet

GRID = {
    "_INFORMATIVE_ABSTENTION": (2.0, 3.0, 4.0),
    "_PRIOR_PRECISION": (0.7, 0.85),
    "_PRIOR_FRACTION": (0.05, 0.2),
    "_PRIOR_VOTES": (2, 10),
}
ABLATIONS = {
    "belief in unchecked votes": (segment_em, "_INFORMATIVE_ABSTENTION", 1e-9),
    "abbreviations": (preprocessing, "add_abbreviation_votes", lambda votes, scheme: votes),
    "joining": (segments, "_MAX_ADJACENCY_RATE", 0),
    "trimming": (
        preprocessing,
        "trim_boundaries",
        lambda sorted_votes, rows, trim_keys: sorted_votes,
    ),
    "measured redundancy": (segments, "_BASELINE_AGREEMENT", 1.0),
    "the text": (segments, "_MIN_VOTES_FOR_TEXT", np.inf),
}


def generate_cases(data, vocab, rng):
    """Yield (scheme, votes, gold) for the whole set, and then for random subsets."""
    data.rows = [row for row in data.rows if row["split"] != "test"]
    scheme, names = LabelScheme(data.meta["labels"]), data.meta["sources"]
    votes = Votes.from_docs(data.make_docs(vocab, names), names)
    gold = [row["gold"] for row in data.rows]
    yield scheme, votes.with_sources(data.meta["standard_sources"]), gold
    frequent_sources = np.array(votes.sources)[
        np.bincount(votes.source, None, len(votes.sources)) >= 20
    ]
    for size in (2, 3, 4, 6, 8):
        sources = rng.permutation(frequent_sources)[
            : size * (3 if "crowd" in data.name else 1)
        ].tolist()
        doc_mask = rng.random(len(gold)) < rng.choice([10_000, 25_000, 40_000]) / votes.n_tokens
        yield (
            scheme,
            votes.with_sources(sources).select_docs(doc_mask),
            [gold[i] for i in doc_mask.nonzero()[0]],
        )


def compute_f1(model, scheme, votes, gold):
    min_status = (
        UNDECIDED if model is SpanMajority else ACCEPTED
    )  # the vote's ties take the first label
    results = model(scheme, Settings(threshold=0.3)).fit(votes).predict(votes)
    columns = (
        x[results.status >= min_status].tolist()
        for x in (results.doc, results.start, results.end, results.label)
    )
    hits = [[a, b, scheme.labels[x]] in gold[doc] for doc, a, b, x in zip(*columns, strict=True)]
    return 200 * sum(hits) / (len(hits) + sum(map(len, gold)))


def score_datasets(sets, model=segments.SegmentModel, patches=()):
    """Return the F1 on each whole set and the mean F1 over its subsets: (sets, 2)."""
    with ExitStack() as stack:
        for target in patches:
            stack.enter_context(patch.object(*target))
        results = [[compute_f1(model, *case) for case in item] for item in sets]
    return np.array([(whole, np.mean(parts)) for whole, *parts in results])


def main():
    directory, vocab = (
        make_parser(__doc__).parse_args().data / "votes/spans",
        spacy.blank("en").vocab,
    )
    rng = np.random.default_rng(0)
    sets = [list(generate_cases(VoteSet.load(directory / name), vocab, rng)) for name in SETS]
    settings = [dict(zip(GRID, values, strict=True)) for values in product(*GRID.values())]
    grid = np.array(
        [
            score_datasets(sets, patches=[(segment_em, *x) for x in item.items()])
            for item in settings
        ]
    )
    best = [np.delete(grid, left_out, 1).mean((1, 2)).argmax() for left_out in range(len(SETS))]
    for name, index in zip(SETS, best, strict=True):
        print(f"Chosen without {name}: {settings[index]}")
    rows = {
        "span vote": score_datasets(sets, SpanMajority),
        "defaults": score_datasets(sets),
        "chosen without the set": grid[best, range(len(SETS))],
        **{
            f"without {part}": score_datasets(sets, patches=[target])
            for part, target in ABLATIONS.items()
        },
    }
    for column in (0, 1):
        print_table(
            {row: dict(zip(SETS, x[:, column], strict=True)) for row, x in rows.items()},
            digits=2,
            mean=True,
        )


if __name__ == "__main__":
    main()
