"""Does rule-labelled text help a small gold set? Effects of adverse drug events in PHEE.

    python -m benchmarks.phee --data DIR [--split dev] [--conditions all]

DIR holds phee/{train,dev,test}.json. L is drawn from train, and U is the rest of train without
its gold labels. Every condition trains the same `ner` for the same number of steps.
"""

import random
from collections.abc import Iterator
from pathlib import Path
from statistics import mean
from typing import Any, NamedTuple

import spacy
from spacy.language import Language
from spacy.scorer import get_ner_prf
from spacy.tokens import Doc
from spacy.training import Example
from spacy.util import filter_spans, fix_random_seed
from spacy.vocab import Vocab

from benchmarks.report import make_parser
from spacy_weak.training.export import training_docs
from spacy_weak.util.files import read_json_lines

PATTERNS = Path(__file__).with_name("phee_patterns.toml")
LABEL = "Effect"
BATCH_SIZE = 16
DROPOUT = 0.2


class Condition(NamedTuple):
    """How U joins L. `gold_fraction` is the gold fraction of each batch; None pools them.

    `unlabelled` is the export's setting, or "only-spans" to mark every other token as missing.
    `last_steps_gold` is the fraction of the steps, at the end, that see only L.
    """

    unlabelled: str | None
    gold_fraction: float | None = None
    last_steps_gold: float = 0.0


CONDITIONS = {
    "gold": Condition(None),
    "outside": Condition("outside"),
    "missing": Condition("missing"),
    "only-spans": Condition("only-spans"),
    "skip": Condition("skip"),
    "skip-quarter": Condition("skip", gold_fraction=0.25),
    "skip-half": Condition("skip", gold_fraction=0.5),
    "skip-then-gold": Condition("skip", last_steps_gold=0.1),
}
DEFAULT_CONDITIONS = ["gold", "outside", "missing", "skip", "skip-then-gold"]


def read_split(path: Path, nlp: Language) -> list[Doc]:
    """Read each part of a discontinuous effect as a span, keeping the longest of overlaps."""
    docs = []
    for _, record in read_json_lines(path):
        doc = nlp.make_doc(record["context"])
        spans = [
            doc.char_span(start, start + len(text), LABEL, alignment_mode="expand")
            for annotation in record["annotations"]
            for event in annotation["events"]
            if event["event_type"] == "Adverse_event" and LABEL in event
            for texts, starts in zip(event[LABEL]["text"], event[LABEL]["start"], strict=True)
            for text, start in zip(texts, starts, strict=True)
        ]
        doc.spans["gold"] = filter_spans(filter(None, spans))
        docs += training_docs([doc], aggregate="gold")
    return docs


def make_weak_docs(labelled: list[Doc], unlabelled: str) -> list[Doc]:
    if unlabelled != "only-spans":
        return list(training_docs(labelled, aggregate="rules", unlabelled=unlabelled))
    docs = list(training_docs(labelled, aggregate="rules", unlabelled="skip"))
    for doc in docs:
        doc.set_ents(list(doc.ents), default="missing")
    return docs


def create_tagger(vectors: Vocab | None, width: int) -> Language:
    nlp = spacy.blank("en")
    if vectors is not None:
        nlp.vocab.vectors = vectors.vectors
    tok2vec = {
        "@architectures": "spacy.HashEmbedCNN.v2",
        "pretrained_vectors": vectors is not None,
        "width": width,
        "depth": 4,
        "embed_size": 2000,
        "window_size": 1,
        "maxout_pieces": 2,
        "subword_features": True,
    }
    nlp.add_pipe("ner", config={"model": {"tok2vec": tok2vec}})
    return nlp


def cycle_shuffled(items: list[Example], rng: random.Random) -> Iterator[Example]:
    while True:
        yield from rng.sample(items, len(items))


def train_tagger(
    nlp: Language, gold: list[Doc], weak: list[Doc], condition: Condition, steps: int, seed: int
) -> Any:
    """Train `nlp`, and return the optimizer, which holds the averaged weights."""
    fix_random_seed(seed)
    rng = random.Random(seed)
    gold_examples, weak_examples = (
        [Example(copy_tokens(nlp, d), d) for d in docs] for docs in (gold, weak)
    )
    nlp.config["training"]["optimizer"]["use_averages"] = True
    optimizer = nlp.initialize(lambda: gold_examples)
    pool = gold_examples + weak_examples if condition.gold_fraction is None else weak_examples
    from_gold, from_pool = cycle_shuffled(gold_examples, rng), cycle_shuffled(pool, rng)
    for step in range(steps):
        gold_fraction = (
            1 if step >= steps * (1 - condition.last_steps_gold) else condition.gold_fraction or 0
        )
        batch = [
            next(from_gold if i < BATCH_SIZE * gold_fraction else from_pool)
            for i in range(BATCH_SIZE)
        ]
        nlp.update(batch, drop=DROPOUT, sgd=optimizer)
    return optimizer


def copy_tokens(nlp: Language, doc: Doc) -> Doc:
    return Doc(nlp.vocab, [token.text for token in doc], [bool(t.whitespace_) for t in doc])


def compute_scores(predicted: list[Doc], gold: list[Doc]) -> list[float]:
    scores = get_ner_prf(Example(a, b) for a, b in zip(predicted, gold, strict=True))
    return [scores["ents_p"], scores["ents_r"], scores["ents_f"]]


def print_row(name: str, runs: list[list[float]]) -> None:
    cells = [f"{mean(column):.3f}" for column in zip(*runs, strict=True)]
    draws = " ".join(f"{run[2]:.3f}" for run in runs)
    print(f"| {name} | {' | '.join(cells)} | {draws} |", flush=True)


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument("--split", choices=["dev", "test"], default="test")
    parser.add_argument(
        "--conditions", nargs="+", choices=[*CONDITIONS, "all"], default=DEFAULT_CONDITIONS
    )
    parser.add_argument("--sizes", nargs="+", type=int, default=[100, 500])
    parser.add_argument("--draws", type=int, default=3)
    parser.add_argument("--steps", type=int, default=400)
    parser.add_argument("--width", type=int, default=64)
    parser.add_argument("--vectors", default="en_core_web_md", help="for the tagger, or 'none'")
    args = parser.parse_args()

    rule_pipeline = spacy.load("en_core_web_sm", exclude=["lemmatizer", "ner"])
    rule_pipeline.add_pipe("weak_etf_matcher", name="rules").add_file(PATTERNS)
    gold, eval_docs = (
        read_split(args.data / "phee" / f"{split}.json", rule_pipeline)
        for split in ("train", args.split)
    )
    labelled = list(rule_pipeline.pipe(copy_tokens(rule_pipeline, doc) for doc in gold))
    rule_docs = training_docs(
        rule_pipeline.pipe(copy_tokens(rule_pipeline, doc) for doc in eval_docs), aggregate="rules"
    )
    print("| Condition | P | R | F1 | F1 of each draw |\n|---|---|---|---|---|")
    print_row("rules only", [compute_scores(list(rule_docs), eval_docs)])

    vectors = None if args.vectors == "none" else spacy.load(args.vectors).vocab
    for size in args.sizes:
        for name in CONDITIONS if "all" in args.conditions else args.conditions:
            condition, runs = CONDITIONS[name], []
            for seed in range(args.draws):
                order = random.Random(seed).sample(range(len(gold)), len(gold))
                rest = [labelled[i] for i in order[size:]]
                weak = make_weak_docs(rest, condition.unlabelled) if condition.unlabelled else []
                nlp = create_tagger(vectors, args.width)
                optimizer = train_tagger(
                    nlp, [gold[i] for i in order[:size]], weak, condition, args.steps, seed
                )
                with nlp.use_params(optimizer.averages):
                    predicted = list(nlp.pipe(copy_tokens(nlp, doc) for doc in eval_docs))
                runs.append(compute_scores(predicted, eval_docs))
            print_row(f"L={size}, {name}", runs)


if __name__ == "__main__":
    main()
