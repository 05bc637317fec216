"""Table 2 of the skweak paper: sentence sentiment in Norwegian, with no gold labels.

    python -m benchmarks.norec --data DIR [--cache DIR] [--train] [--without-mbert]

Margins, thresholds and the set of sources were chosen on the development split.
"""

import json
from functools import partial
from itertools import product
from pathlib import Path

import spacy
from sklearn.metrics import f1_score
from spacy.tokens import Doc

from spacy_weak import add_labelling_function, reference
from spacy_weak.functions.classifiers import HuggingFace
from spacy_weak.util.files import read_lines
from spacy_weak.util.tables import read_cells

from .classifier import run_workflow
from .report import print_table
from .training import make_parser_with_cache, parse_with_cache

LABELS = ["NEGATIVE", "NEUTRAL", "POSITIVE"]
SPLITS = ["train", "dev", "test"]
MBERT = "nlptown/bert-base-multilingual-uncased-sentiment"
STARS = dict(
    zip(["1 star", "2 stars", "3 stars", "4 stars", "5 stars"], [0, 0, 1, 2, 2], strict=True)
)
ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
NEGATORS = ["ikke", "aldri", "ingen", "uten", "lite"]
# Scored on their own, but left out of the tuned aggregate.
EXCLUDED_SOURCES = ["nrc_vad", "socal_google", "socal_intensifiers", "socal_verbs", "socal_nouns"]


def label_no_adjective(doc: Doc) -> str | None:
    return None if any(token.pos_ == "ADJ" for token in doc) else "NEUTRAL"


def label_names_and_numbers(doc: Doc) -> str | None:
    return "NEUTRAL" if sum(t.pos_ in ("PROPN", "NUM") for t in doc) >= len(doc) / 4 else None


def label_non_statement(doc: Doc) -> str | None:
    return "NEUTRAL" if doc[-1].text in ("?", ":", "»") else None


NEUTRAL_CUES = {
    "no_adjective": label_no_adjective,
    "names_and_numbers": label_names_and_numbers,
    "no_statement": label_non_statement,
}


def get_lexicon_configs(directory: Path) -> dict[str, tuple[dict, dict]]:
    """Return each source's config and the arguments of its `initialize`."""

    def get_norsent_paths(variant: str) -> dict:
        files = {
            x.upper(): directory.glob(f"norsentlex/{variant}*_{x}_*")
            for x in ("Positive", "Negative")
        }
        return {"path": {label: sorted(paths) for label, paths in files.items()}}

    def get_socal_path(variant: str) -> dict:
        return {"path": directory / f"socal/no_{variant}.txt"}

    # Machine translation broke some rows of this file, and 0 marks a word that lacks the emotion.
    rows = [cells for _, cells in read_cells(directory / "NRC_Sentiment_Emotion/no_sent.txt")]
    emotions = {
        x.upper(): [r[0] for r in rows if r[1:] == [x, "1"]] for x in ("positive", "negative")
    }
    valence = {
        "path": directory / "NRC_VAD_Lexicon/Norwegian-no-NRC-VAD-Lexicon.txt",
        "column": "Norwegian-no",
        "weight_column": "Valence",
    }
    return {
        "norsent": ({}, get_norsent_paths("Fullform")),
        "norsent_lemmas": ({"lemmas": True}, get_norsent_paths("Lemma")),
        "nrc_vad": ({"center": 0.5, "min_weight": 0.3}, valence),
        "socal": ({"lemmas": True}, get_socal_path("adj")),
        "socal_adverbs": ({}, get_socal_path("adv")),
        "socal_google": ({"margin": 1.0}, get_socal_path("google")),
        "socal_intensifiers": ({}, get_socal_path("int")),
        "socal_verbs": ({"lemmas": True}, get_socal_path("verb")),
        "socal_nouns": ({"lemmas": True}, get_socal_path("noun")),
        "ibm": ({"min_weight": 0.3}, {"path": directory / "IBM_Debater/no_unigram.txt"}),
        "nrc_emotion": ({}, {"entries": emotions}),
        "but": ({"after": ["men"], "neutral": None}, get_norsent_paths("Fullform")),
        "but_lemmas": (
            {"after": ["men"], "neutral": None, "lemmas": True},
            get_norsent_paths("Lemma"),
        ),
    }


def make_cached_classifier(cache: Path):
    """Return mBERT with probabilities cached by text, since they take six minutes on one core."""
    cached = json.loads(cache.read_text()) if cache.exists() else {}
    model = HuggingFace(MBERT)

    def classify(docs: list[Doc]) -> list[dict]:
        if missing := [doc for doc in docs if doc.text not in cached]:
            cached.update(zip((doc.text for doc in missing), model(missing), strict=True))
            cache.write_text(json.dumps(cached))
        return [cached[doc.text] for doc in docs]

    return classify


def annotate_splits(data: Path, cache: Path, mbert: bool) -> tuple[spacy.Language, dict, dict]:
    """Return the pipeline of sources, and by split the Docs with votes and the gold labels."""
    nlp = spacy.blank("nb")
    for name, (config, files) in get_lexicon_configs(data / "lexicons").items():
        config = {"neutral": "NEUTRAL", "negators": NEGATORS, **config}
        nlp.add_pipe("weak_lexicon", name=name, config=config).initialize(**files)
    if mbert:
        config = {
            "classifier": reference(make_cached_classifier(cache / "norec_mbert.json")),
            "label_map": {stars: LABELS[index] for stars, index in STARS.items()},
            "threshold": 0.7,
            "neutral": "NEUTRAL",
        }
        nlp.add_pipe("weak_classifier", name="mbert", config=config)
    for name, cue in NEUTRAL_CUES.items():
        add_labelling_function(nlp, name, cue)
    docs, gold = {}, {}
    for split in SPLITS:
        rows = [line.rstrip("\n").split("\t", 1) for line in read_lines(data / f"{split}.txt")]
        gold[split] = [LABELS[int(label)] for label, _ in rows]
        texts = [text for _, text in rows]
        parses = parse_with_cache("nb_core_news_md", texts, cache / f"nb_{split}.spacy", nlp.vocab)
        docs[split] = list(nlp.pipe(parses))
    return nlp, docs, gold


def compute_macro_f1(gold: list[str], predicted: list[str]) -> float:
    return 100 * f1_score(gold, predicted, labels=LABELS, average="macro", zero_division=0)


def read_labels(docs: list[Doc], name: str) -> list[str]:
    """Return each Doc's label in the group `name`; without one, the most frequent class."""
    return [next((span.label_ for span in doc.spans[name]), "NEUTRAL") for doc in docs]


def make_row(sources: list[str], doc: Doc, gold: str) -> dict:
    votes = {name: span.label_ for name in sources for span in doc.spans[name]}
    return {"text": doc.text, "votes": votes, "gold": gold}


def main() -> None:
    parser = make_parser_with_cache(__doc__)
    parser.add_argument("--train", action="store_true", help="run the classifier's workflow too")
    parser.add_argument("--without-mbert", action="store_true", help="leave out that slow source")
    parser.add_argument("--development", action="store_true", help="leave out the test split")
    args = parser.parse_args()
    args.cache.mkdir(parents=True, exist_ok=True)
    nlp, docs, gold = annotate_splits(args.data / "norec", args.cache, not args.without_mbert)
    scored_splits = ["dev"] if args.development else ["dev", "test"]
    all_docs = [doc for split in SPLITS for doc in docs[split]]
    settings = {
        "the paper's sources": {"sources": [x for x in nlp.pipe_names if x not in NEUTRAL_CUES]},
        "tuned": {
            "sources": [x for x in nlp.pipe_names if x not in EXCLUDED_SOURCES],
            "weights": {} if args.without_mbert else {"mbert": 2},
        },
    }
    for (variant, config), factory in product(
        settings.items(), ["weak_class_majority", "weak_naive_bayes"]
    ):
        if (variant, factory) == ("tuned", "weak_naive_bayes"):
            config = {**config, "prior": "learned"}
        aggregator = nlp.add_pipe(
            factory, f"{factory}, {variant}", config={"labels": LABELS, **config}
        )
        list(aggregator.fit(all_docs).pipe(all_docs))
    rows = {
        name: {
            split: compute_macro_f1(gold[split], read_labels(docs[split], name))
            for split in scored_splits
        }
        for name in nlp.pipe_names
    }
    if args.train:
        sources = settings["tuned"]["sources"]
        train_rows, eval_rows = (
            list(map(partial(make_row, sources), docs[split], gold[split], strict=True))
            for split in ("train", scored_splits[-1])
        )
        (run,) = run_workflow((LABELS, train_rows, eval_rows), range(1), lang="nb", encoder=ENCODER)
        for stage, scores in run.items():
            rows[f"the workflow's {stage}"] = {scored_splits[-1]: 100 * scores["cats_macro_f"]}
    print_table(rows)


if __name__ == "__main__":
    main()
