"""`train` and `combine` with gold, on a corpus whose rule labels the month May as a person."""

import json
import random
import shlex
from pathlib import Path

import pytest
import spacy
import srsly
from scipy.special import logit

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("plain_tokenizer")]

PEOPLE, CITIES = ["Ann", "Bo", "Cy", "Dora"], ["Oslo", "Rome"]
FILLERS = [
    "today",
    "again",
    "now",
    "there",
    "twice",
    "early",
    "late",
    "once",
    "first",
    "last",
    "soon",
    "too",
]
TASKS = {
    "spans": ("weak_hmm", ["PERSON", "CITY"], "configs/tagger.cfg"),
    "classes": (
        "weak_naive_bayes",
        ["PERSON", "CITY"],
        "spacy_weak/templates/classifier/configs/classifier.cfg",
    ),
}


def make_records(count, seed, task):
    """Return records with gold. As a class, a text about May is CITY."""
    rng, records = random.Random(seed), []
    for _ in range(count):
        word = rng.choice([*PEOPLE, *CITIES, "May", "May"])
        text = " ".join([word, *rng.sample(FILLERS, 3)])
        label = "PERSON" if word in PEOPLE else "CITY"
        spans = [{"start": 0, "end": len(word), "label": label}] * (word != "May")
        records.append(
            {"text": text, **({"spans": spans} if task == "spans" else {"label": label})}
        )
    return records


@pytest.fixture
def weak(weak):
    """Run `spacy weak` with a list of arguments."""
    return lambda *arguments: weak(shlex.join(map(str, arguments)))


class Project:
    def __init__(self, weak, root, encoder, task, has_sources=True):
        self.weak, self.task = weak, task
        factory, labels, config = TASKS[task]
        nlp = spacy.blank("en")
        entries = {"people": {"PERSON": [*PEOPLE, "May"]}, "cities": {"CITY": CITIES}}
        for name in entries if has_sources else ():
            settings = {"extent": "document"} if task == "classes" else {}
            nlp.add_pipe("weak_gazetteer", name, config=settings).add_entries(entries[name])
        nlp.add_pipe(factory, config={"labels": labels})
        nlp.to_disk("rules")
        srsly.write_jsonl("texts.jsonl", ({"text": x["text"]} for x in make_records(150, 0, task)))
        weak("aggregate", "rules", "texts.jsonl", "corpus", "--save", "labeller")
        component = "weak_tagger" if task == "spans" else "weak_textcat"
        self.train_arguments = [
            *("train", root / config, "--paths.train", "corpus", "--paths.encoder", encoder),
            *("--paths.gold", "gold.jsonl", "--training.optimizer.learn_rate", "0.02"),
            *(f"--components.{component}.model.encoder.learn_rate", "0.01"),
            *(f"--components.{component}.model.encoder.hidden_share", "0"),
            *("--training.batcher.words", "100", "--training.max_steps", "40"),
        ]

    def run(self, gold):
        srsly.write_jsonl("gold.jsonl", gold)
        output = self.weak(*self.train_arguments, "--output", "training")
        inputs = "labeller", "training/model-best", "corpus"
        self.weak("combine", *inputs, "pipeline", "--gold", "gold.jsonl")
        return output

    def predict(self, path, text):
        doc = spacy.load(path)(text)
        return (
            [x.label_ for x in doc.ents]
            if self.task == "spans"
            else [max(doc.cats, key=doc.cats.get)]
        )


def read_weights(path):
    return next(Path(path).glob("*/encoder.weights.safetensors")).read_bytes()


@pytest.mark.parametrize("task", TASKS)
def test_gold_overrules_rule_and_reuses_weak_stage(weak, root, tiny_encoder, task):
    project = Project(weak, root, tiny_encoder, task)
    assert "is reused" not in project.run([])
    assert project.predict("pipeline", "May soon now") == ["PERSON"]
    weak_weights = read_weights("training/model-best")

    gold = make_records(60, 0, task) + make_records(40, 1, task)
    assert "is reused" in project.run(gold)
    assert read_weights("training/model-weak") == weak_weights
    for path in "pipeline", "training/model-best":
        assert project.predict(path, "May soon now") == ([] if task == "spans" else ["CITY"])
        assert project.predict(path, "Ann soon now") == ["PERSON"]

    output = weak("explain", "pipeline", "May soon now", "--label", "PERSON", "--json")
    explanation = json.loads(output)[0]
    assert explanation["status"] == "rejected"
    assert "people" in [part["name"] for part in explanation["parts"]]
    total = sum(part["value"] for part in explanation["parts"])
    assert total == pytest.approx(logit(explanation["score"]))

    tuned_weights = read_weights("training/model-best")
    combiner_weights = spacy.load("pipeline").pipeline[-1][1].weights
    project.run(gold[::-1])
    assert read_weights("training/model-best") == tuned_weights
    assert spacy.load("pipeline").pipeline[-1][1].weights == combiner_weights

    project.run(gold[:1])
    assert project.predict("pipeline", "Oslo soon now") == ["CITY"]
    project.train_arguments += ["--system.seed", "1"]
    assert "is reused" not in project.run([])


@pytest.mark.parametrize("task", TASKS)
def test_project_without_sources_trains_on_gold_alone(weak, root, tiny_encoder, task):
    project = Project(weak, root, tiny_encoder, task, has_sources=False)
    assert "on the gold alone" in project.run(make_records(60, 1, task))
    assert project.predict("pipeline", "Oslo soon now") == ["CITY"]
    assert project.predict("pipeline", "Ann soon now") == ["PERSON"]
    srsly.write_jsonl("dev.jsonl", make_records(20, 2, task))
    gold_options = "--gold", "dev.jsonl", "--fit-gold", "gold.jsonl"
    assert "no labelling function" in weak(
        "report", "rules", "texts.jsonl", "report.html", *gold_options
    )
    output = weak("evaluate", "training/model-best", "dev.jsonl", "--beside", "pipeline")
    assert "Trained model" in output


def test_train_config_without_initialize_has_all_labels(weak, root, tiny_encoder):
    project = Project(weak, root, tiny_encoder, "spans")
    config = project.train_arguments[1].read_text().partition("[initialize]")[0]
    project.train_arguments[1] = "short.cfg"
    Path("short.cfg").write_text(config)
    project.train_arguments[-1] = "2"  # max_steps
    project.run(make_records(3, 1, "spans"))
    assert spacy.load("training/model-best").pipe_labels["weak_tagger"] == ["PERSON", "CITY"]


def test_evaluate_gold_alone_adds_stage(weak, root, tiny_encoder):
    project = Project(weak, root, tiny_encoder, "spans")
    srsly.write_jsonl("gold.jsonl", make_records(60, 1, "spans"))
    srsly.write_jsonl("dev.jsonl", make_records(30, 2, "spans"))
    weak(*project.train_arguments, "--output", "alone", "--gold-only")
    weak(
        "evaluate",
        "labeller",
        "dev.jsonl",
        "--gold-alone",
        "alone/model-best",
        "--output",
        "s.json",
    )
    stages = srsly.read_json("s.json")["stages"]["ents"]
    assert stages["gold alone"]["ents_f"] > stages["label model"]["ents_f"]
