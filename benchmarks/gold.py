"""Learning curves: what each amount of gold gives, through `weak train` and `weak combine`.

The corpus is a set's train split, or its valid split if it has none. Gold is drawn from the
corpus. For a set of long documents, a sentence counts as `WORDS_PER_SENTENCE` words.
`learning_curves` turns the results into tables and pictures.
"""

import random
from argparse import Namespace
from itertools import product
from pathlib import Path

import numpy as np
import spacy
import srsly
from spacy.tokens import Doc, DocBin, Span
lazy import datasets
lazy import setfit

from spacy_weak.ml.layers import DEFAULT_ENCODER
from spacy_weak.scorer import Scores, read_prediction
from spacy_weak.tokens.gold import read_gold
from spacy_weak.tokens.gold_index import GoldText

from .span_data import VoteSet
from .training import ROOT, make_parser_with_cache, run_spacy_command, write_shards

SETS = ["conll03", "ncbi", "laptop", "wikigold", "restaurants", "youtube", "sms", "trec"]
WORDS_PER_SENTENCE = 24
STAGES = "rules", "end model", "pipeline"
CONFIGS = {
    "spans": ROOT / "configs/tagger.cfg",
    "classes": ROOT / "spacy_weak/templates/classifier/configs/classifier.cfg",
}


class Experiment:
    """One data set, with its aggregated corpus and its cached weak stage in `directory`."""

    def __init__(self, name: str, arguments: Namespace) -> None:
        paths = (arguments.data / "votes" / task / name for task in CONFIGS)
        (path,) = filter(Path.exists, paths)
        self.task, self.data, self.arguments = path.parent.name, VoteSet.load(path), arguments
        self.name, self.directory = name, arguments.cache / "gold" / name
        self.gold_path = self.directory / "gold.spacy"
        self.corpus = self.list_rows("train") or self.list_rows("valid")
        voted = sorted({source for row in self.corpus for source in row["votes"]})
        standard = self.data.meta["standard_sources"] if self.task == "spans" else voted
        self.sources = [source for source in standard if source in voted]

    def list_rows(self, split: str) -> list[dict]:
        return [row for row in self.data.rows if row["split"] == split]

    def make_docs(self, nlp: spacy.Language, rows: list[dict]) -> list[Doc]:
        """Return Docs with the sources' votes."""
        if self.task == "spans":
            return VoteSet("", self.data.meta, rows).make_docs(nlp.vocab, self.sources)
        docs = [nlp.make_doc(row["text"]) for row in rows]
        for doc, row in zip(docs, rows, strict=True):
            for source in self.sources:
                label = row["votes"].get(source)
                doc.spans[source] = [Span(doc, 0, len(doc), label)] if label else []
        return docs

    def make_gold_docs(self, nlp: spacy.Language, rows: list[dict]) -> list[Doc]:
        """Return Docs with the gold and no votes."""
        docs = self.make_docs(nlp, rows)
        for doc, row in zip(docs, rows, strict=True):
            doc.spans.clear()
            if self.task == "spans":
                doc.set_ents([Span(doc, *span) for span in row["gold"]])
            else:
                doc.cats = {x: float(x == row["gold"]) for x in self.data.meta["labels"]}
        return docs

    def aggregate_corpus(self) -> None:
        nlp, directory = spacy.blank("en"), self.directory
        directory.mkdir(parents=True, exist_ok=True)
        factory = "weak_hmm" if self.task == "spans" else "weak_naive_bayes"
        nlp.add_pipe(factory, config={"labels": self.data.meta["labels"], "sources": self.sources})
        nlp.config.to_disk(config := directory / "labeller.cfg")
        write_shards(self.make_docs(nlp, self.corpus), votes := directory / "votes")
        outputs = directory / "corpus", "--save", directory / "labeller"
        run_spacy_command("weak", "aggregate", config, votes, *outputs)

    def draw_gold(self, sentence_count: int, seed: int) -> list[dict]:
        mean_length = np.mean([len(row.get("words", "")) for row in self.corpus])
        factor = WORDS_PER_SENTENCE / mean_length if mean_length > 100 else 1
        return random.Random(seed).sample(
            self.corpus, min(round(sentence_count * factor), len(self.corpus))
        )

    def run(self, method: str, sentence_count: int, seed: int) -> dict:
        """Run one of `METHODS` with one draw of gold, and return a line of the results file."""
        scores = METHODS[method](self, self.draw_gold(sentence_count, seed))
        key = {"task": self.task, "set": self.name, "amount": sentence_count, "draw": seed}
        return key | {"scores": scores}

    def train(self, rows: list[dict], output: Path, *options: str) -> float:
        """Run `weak train` with `rows` as gold. Return the CPU seconds."""
        DocBin(docs=self.make_gold_docs(spacy.blank("en"), rows)).to_disk(self.gold_path)
        return run_spacy_command(
            *("weak", "train", CONFIGS[self.task], "--paths.train", self.directory / "corpus"),
            *(f"--paths.gold={self.gold_path if rows else ''}", "--output", output, *options),
            *("--paths.encoder", self.arguments.encoder, *self.arguments.overrides),
        )

    def score_pipeline(self, rows: list[dict]) -> dict[str, float]:
        seconds = self.train(rows, self.directory)
        paths = [self.directory / x for x in ("labeller", "model-best", "corpus", "pipeline")]
        gold_path = self.gold_path if rows else ""
        seconds += run_spacy_command("weak", "combine", *paths, "--gold", gold_path)
        scores = zip(STAGES, self.score_components(paths[-1]), strict=True)
        return dict(scores) | {"CPU seconds": seconds}

    def score_gold_alone(self, rows: list[dict]) -> dict[str, float]:
        self.train(rows, self.directory / "alone", "--gold-only")
        return {"gold alone": self.score_components(self.directory / "alone/model-best")[0]}

    def score_setfit(self, rows: list[dict]) -> dict[str, float]:
        """Train SetFit with the settings of its paper: 20 pairs of each kind for a text."""
        model = setfit.SetFitModel.from_pretrained(self.arguments.encoder)
        options = setfit.TrainingArguments(
            str(self.directory / "setfit"), num_iterations=20, save_strategy="no", report_to="none"
        )
        columns = {"text": [row["text"] for row in rows], "label": [row["gold"] for row in rows]}
        setfit.Trainer(model, options, datasets.Dataset.from_dict(columns)).train()
        test_rows = self.sample_test_rows()
        predicted = np.array(model.predict([row["text"] for row in test_rows]))
        return {"SetFit": 100 * float(np.mean(predicted == [row["gold"] for row in test_rows]))}

    def sample_test_rows(self) -> list[dict]:
        rows = self.list_rows(self.arguments.split)
        return random.Random(0).sample(rows, min(len(rows), self.arguments.max_texts))

    def score_components(self, path: Path) -> list[float]:
        """Return the F1 or the accuracy after each component."""
        nlp, rows = spacy.load(path), self.sample_test_rows()
        texts = [GoldText(doc, read_gold(doc)) for doc in self.make_gold_docs(nlp, rows)]
        docs, scores = self.make_docs(nlp, rows), []
        for _, pipe in nlp.pipeline:
            docs, output = list(pipe.pipe(docs)), pipe.get_output()
            predictions = [read_prediction(output, doc) for doc in docs]
            scores.append(100 * Scores(output, texts, predictions).primary_metric)
        return scores


METHODS = {
    "pipeline": Experiment.score_pipeline,
    "gold-alone": Experiment.score_gold_alone,
    "setfit": Experiment.score_setfit,  # for classes; needs the package `setfit`
}


def main() -> None:
    parser = make_parser_with_cache(__doc__)
    parser.add_argument("--sets", nargs="+", default=SETS)
    parser.add_argument("--amounts", nargs="+", type=int, default=[0, 50, 200, 1000])
    parser.add_argument("--draws", nargs="+", type=int, default=[0, 1], help="their seeds")
    parser.add_argument("--split", default="test", help="the split to score")
    parser.add_argument("--max-texts", type=int, default=10_000, help="of that split")
    parser.add_argument("--encoder", default=DEFAULT_ENCODER)
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=["pipeline", "gold-alone"])
    parser.add_argument("--results", type=Path, required=True, help="JSON Lines to append to")
    arguments, arguments.overrides = parser.parse_known_args()
    for name in arguments.sets:
        experiment = Experiment(name, arguments)
        experiment.aggregate_corpus()
        for amount, method in product(arguments.amounts, arguments.methods):
            for seed in arguments.draws if amount else [0] * (method == "pipeline"):
                result = experiment.run(method, amount, seed)
                print(srsly.json_dumps(result), flush=True)
                srsly.write_jsonl(arguments.results, [result], append=True, append_new_line=False)


if __name__ == "__main__":
    main()
