"""Correct phrases among the first 20 that are suggested for a gazetteer of 10 entries.

The entries are sampled from the gold mentions of one label. A suggestion is right if the gold has
it with that label at least once or, strictly, for at least half of its occurrences.
"""

import random
from collections import Counter
from itertools import cycle

import numpy as np
import spacy
from spacy.tokens import Doc

from spacy_weak import analyze

from .report import make_parser, print_table
from .span_data import VoteSet

SETS = ["ncbi", "laptop", "wikigold", "conll03"]


def list_mentions(rows: list[dict], label: str) -> list[tuple[str, ...]]:
    return [tuple(row["words"][a:b]) for row in rows for a, b, x in row["gold"] if x == label]


def sample_distinct(items: list, count: int, seed: int) -> list:
    """Sample `count` distinct items, weighted by their frequency in `items`."""
    return list(dict.fromkeys(random.Random(seed).sample(items, len(items))))[:count]


def suggest_phrases(rows: list[dict], label: str, entries: list, settings: dict) -> list[str]:
    nlp = spacy.blank("en")
    nlp.add_pipe("weak_gazetteer", name="list").add_entries({label: entries})
    docs = list(nlp.pipe(Doc(nlp.vocab, words=row["words"]) for row in rows))
    model = nlp.add_pipe("weak_hmm", config={"labels": [label]}).fit(docs)
    return [phrase["text"] for phrase in analyze(model, docs).suggest_wordings(20, **settings)]


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument("--draws", type=int, default=6)
    parser.add_argument("--like", action="store_true", help="as `suggest --like`")
    parser.add_argument("--no-encoder", action="store_true")
    arguments = parser.parse_args()
    settings = {"like": "list"} if arguments.like else {}
    settings |= {"encoder": None} if arguments.no_encoder else {}
    result: dict[str, dict] = {"right": {}, "strictly": {}, "suggested": {}}
    for name in SETS:
        data = VoteSet.load(arguments.data / "votes/spans" / name)
        text = "".join(" " + "  ".join(row["words"]) + " " for row in data.rows)
        labels = [label for label in data.meta["labels"] if label != "MISC"]
        counts = []
        for seed, label in zip(range(arguments.draws), cycle(labels), strict=False):
            mentions = list_mentions(data.rows, label)
            gold = Counter(map(" ".join, mentions))
            phrases = suggest_phrases(
                data.rows, label, sample_distinct(mentions, 10, seed), settings
            )
            strict_count = sum(
                2 * gold[x] >= text.count(f" {x.replace(' ', '  ')} ") for x in phrases
            )
            counts.append([sum(x in gold for x in phrases), strict_count, len(phrases)])
        for row, mean in zip(result.values(), np.mean(counts, axis=0), strict=True):
            row[name] = mean
    print_table(result)


if __name__ == "__main__":
    main()
