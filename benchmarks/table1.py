"""Table 1 of the skweak paper, with the English recipe on the raw text of WikiGold.

    python -m benchmarks.table1 --data DIR [--cache DIR] [--train] [--no-transformer]

The recipe was developed on the first half of the documents, and is scored on the second. The
label models fit on both halves and on GUM's texts, with no gold. The tagger trains on the first.
"""

import json
from pathlib import Path
from tempfile import TemporaryDirectory

import spacy
from spacy.tokens import Doc, DocBin

from spacy_weak.ml.layers import DEFAULT_ENCODER
from spacy_weak.ml.spacy_models import load_pipeline
from spacy_weak.pipeline.sources.source import Source
from spacy_weak.tokens.votes import read_votes, write_votes
from spacy_weak.util.files import read_json_lines

from .report import measure_cpu_time, print_table
from .training import ROOT, make_parser_with_cache, parse_with_cache, read_wikigold, train_tagger

SCORED = {"PERSON", "ORG", "LOC", "MISC"}  # WikiGold marks no dates or amounts
MODELS = ["base_model", "transformer", "transformer_veto"]
GAZETTEERS = ["countries", "cities", "regions", "peoples"]
DOCUMENT_LEVEL = ["doc_majority", "doc_history"]


def annotate_corpora(nlp: spacy.Language, corpora: dict[str, list[str]], cache: Path) -> list[Doc]:
    docs = [
        doc
        for name, texts in corpora.items()
        for doc in parse_with_cache("en_core_web_sm", texts, cache / f"{name}.spacy", nlp.vocab)
    ]
    for name in nlp.pipe_names[nlp.pipe_names.index("ner") + 1 : -1]:
        file = cache / f"{name}.json"
        if name == "transformer" and file.exists():
            for doc, votes in zip(docs, json.loads(file.read_text()), strict=True):
                write_votes(doc, name, votes)
            continue
        docs = list(nlp.get_pipe(name).pipe(docs))
        if name == "transformer":
            file.write_text(json.dumps([read_votes(doc, name) for doc in docs]))
    return docs


def compute_scores(texts_and_gold: list[tuple], predicted: list[list]) -> dict[str, float]:
    """Compute micro F1 over WikiGold's words, and over entities with exact bounds and label."""
    gold, predictions = set(), set()
    for doc_index, ((text, entities), spans) in enumerate(
        zip(texts_and_gold, predicted, strict=True)
    ):
        gold |= {(doc_index, text, *entity) for entity in entities}
        predictions |= {
            (doc_index, text, s.start_char, s.end_char, s.label_)
            for s in spans
            if s.label_ in SCORED
        }

    def expand_to_words(entities: set) -> set:
        return {
            (doc_index, offset, label)
            for doc_index, text, start, end, label in entities
            for offset in range(start, end)
            if offset == 0 or text[offset - 1] == " "
        }

    def compute_f1(gold: set, predictions: set) -> float:
        return 200 * len(gold & predictions) / (len(gold) + len(predictions))

    return {
        "token F1": compute_f1(expand_to_words(gold), expand_to_words(predictions)),
        "entity F1": compute_f1(gold, predictions),
    }


def score_aggregators(nlp: spacy.Language, docs: list[Doc], score_group) -> dict[str, dict]:
    sources = [name for name, pipe in nlp.pipeline if isinstance(pipe, Source)]
    recipe = nlp.config["components"]["weak_hmm"]

    def score_aggregator(factory: str, names: list[str], weighted: bool = True) -> dict[str, float]:
        names = [name for name in sources if name in names]
        weights = {name: w for name, w in recipe["weights"].items() if name in names and weighted}
        scheme = {key: recipe[key] for key in ("labels", "label_groups")}
        config = {**scheme, "sources": names, "weights": weights}
        list(nlp.create_pipe(factory, "result", config=config).fit(docs).pipe(docs))
        return score_group("result")

    best = max(sources, key=lambda name: score_group(name)["entity F1"])
    heuristics = [name for name in sources if name not in MODELS + GAZETTEERS + DOCUMENT_LEVEL]
    return {
        f"best single source ({best})": score_group(best),
        "majority vote": score_aggregator("weak_majority", sources, weighted=False),
        "majority vote, with the recipe's weights": score_aggregator("weak_majority", sources),
        "HMM, only heuristics": score_aggregator("weak_hmm", heuristics),
        "HMM, only gazetteers": score_aggregator("weak_hmm", GAZETTEERS),
        "HMM, only models": score_aggregator("weak_hmm", MODELS),
        "HMM, all but document level": score_aggregator(
            "weak_hmm", heuristics + GAZETTEERS + MODELS
        ),
        "HMM, all, no weights": score_aggregator("weak_hmm", sources, weighted=False),
        "HMM, all": score_aggregator("weak_hmm", sources),
    }


def train_and_predict(train_docs: list[Doc], scored: list[Doc]) -> None:
    """Train on the aggregate "result", and add the predicted spans to `scored`."""
    with TemporaryDirectory() as directory:
        DocBin(docs=train_docs).to_disk(corpus := Path(directory, "corpus.spacy"))
        train_tagger(corpus, Path(directory), DEFAULT_ENCODER)
        nlp = spacy.load(Path(directory, "model-best"), vocab=scored[0].vocab)
    nlp.add_pipe("weak_span_blend", config={"aggregate": "result"}).fit([])
    list(nlp.pipe(scored))


def measure_source_time(nlp: spacy.Language, texts: list[str]) -> None:
    """Print the time of the sources that are not models, and that of the base pipeline."""
    names = nlp.pipe_names
    base = names[: names.index("ner") + 1]
    rules = [name for name in names[len(base) : -1] if name not in MODELS]
    rows = {}
    for mode in ("pipe", "one by one"):
        seconds = {}
        seconds["tokenizer"], docs = measure_cpu_time(lambda: list(map(nlp.make_doc, texts)))
        for name, pipe in nlp.pipeline[:-1]:
            run = (
                pipe.pipe
                if mode == "pipe" and hasattr(pipe, "pipe")
                else lambda x, f=pipe: map(f, x)
            )
            seconds[name], docs = measure_cpu_time(list, run(docs))
        source_seconds, base_seconds = (
            sum(map(seconds.get, part)) for part in (rules, ["tokenizer", *base])
        )
        rows[mode] = {
            "sources, s": source_seconds,
            "en_core_web_sm, s": base_seconds,
            "ratio": source_seconds / base_seconds,
        }
    print_table(rows, digits=2)


def main() -> None:
    parser = make_parser_with_cache(__doc__)
    parser.add_argument("--train", action="store_true", help="train the tagger too")
    parser.add_argument("--no-transformer", action="store_true", help="skip the slow half")
    parser.add_argument("--development", action="store_true", help="score the first half")
    args = parser.parse_args()
    corpus = read_wikigold(args.data)
    first, second = slice(len(corpus) // 2), slice(len(corpus) // 2, len(corpus))
    scored = first if args.development else second
    gum = [record["text"] for _, record in read_json_lines(args.data / "gum/texts.jsonl")]
    corpora = {"wikigold": [text for text, _ in corpus], "gum": gum}

    for transformer in (False,) if args.no_transformer else (False, True):
        overrides = {"nlp.disabled": []} if transformer else {}
        nlp = load_pipeline(str(ROOT / "configs/english.cfg"), overrides=overrides)
        if not transformer:
            measure_source_time(nlp, corpora["wikigold"][second])
        docs = annotate_corpora(nlp, corpora, args.cache)

        def score_group(name: str, docs: list[Doc] = docs) -> dict[str, float]:
            return compute_scores(corpus[scored], [doc.spans[name] for doc in docs[scored]])

        rows = score_aggregators(nlp, docs, score_group)
        if args.train:
            train_and_predict(docs[first], docs[scored])
            rows["tagger on the HMM's labels"] = score_group("weak_tagger")
            rows["pipeline"] = score_group("weak_span_blend")
        print(f"\n{'With' if transformer else 'Without'} the transformer")
        print_table(rows)


if __name__ == "__main__":
    main()
