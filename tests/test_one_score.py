"""One model and one gold file have one score, through every interface."""

import json
import random
from pathlib import Path

import pytest
import spacy
import srsly
from spacy.training import Example
from tiny_encoder import make_tiny_encoder

from spacy_weak import WeakError, analyze, read_docs
from spacy_weak.tokens.gold import Gold, read_gold

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("plain_tokenizer")]

WORDS = ["Ada", "Bo", "New", "York", "Oslo", "left", "in", "and"]
ENTRIES = {"LOC": ["Oslo", "New York"], "PER": ["Ada", "Bo left"]}


def make_labeller(factory="weak_majority", labels=("LOC", "PER"), **config):
    nlp = spacy.blank("en")
    nlp.add_pipe("weak_gazetteer", "names").add_entries({x: ENTRIES[x] for x in labels})
    if config.get("units"):
        nlp.add_pipe("weak_gazetteer", "mentions").add_entries({"M": ["Oslo", "Ada", "York"]})
        config["sources"] = ["names"]
    nlp.add_pipe(factory, "out", config={"labels": list(labels), **config})
    return nlp


def compute_all_scores(weak, nlp, records):
    """Return (P, R, F1) from `nlp.evaluate`, `analyze` and the two commands."""
    srsly.write_jsonl("gold.jsonl", records)
    nlp.to_disk("labeller")
    references = list(read_docs("gold.jsonl", nlp))
    weak("evaluate labeller gold.jsonl --output scores.json")
    spacy_scores = (
        nlp.evaluate([Example(nlp.make_doc(doc.text), doc) for doc in references]),
        json.loads(Path("scores.json").read_text()),
    )
    docs = list(nlp.pipe(doc.text for doc in references))
    analyses = (
        analyze(nlp.get_pipe("out"), docs, gold=references, ablation=False).to_dict(),
        json.loads(weak("analyze labeller gold.jsonl --gold gold.jsonl --json --no-ablation")),
    )
    prefix = "ents" if "ents_f" in spacy_scores[0] else "cats_micro"
    rows = [[scores[f"{prefix}_{x}"] for x in "prf"] for scores in spacy_scores]
    rows += [list(data["gold"]["model"]["entity"].values()) for data in analyses]
    return [tuple(round(value or 0, 6) for value in row) for row in rows]


def test_scores_gold_label_that_the_model_lacks_counts_as_missed(weak):
    records = [{"text": "Ada left Oslo", "spans": [[0, 3, "PER"], [9, 13, "LOC"]]}]
    scores = compute_all_scores(weak, make_labeller(labels=["LOC"]), records)
    assert set(scores) == {(1, 0.5, 0.666667)}


def test_scores_prediction_on_a_partly_missing_span_is_scored(weak):
    missing = [{"start": 7, "end": 11}]
    records = [{"text": "in New York and Oslo", "spans": [[16, 20, "LOC"]], "uncertain": missing}]
    assert set(compute_all_scores(weak, make_labeller(), records)) == {(0.5, 1, 0.666667)}


def test_scores_repeated_text_counts_once(weak):
    records = [{"text": "Oslo", "label": "LOC"}] * 3 + [{"text": "Ada", "label": "LOC"}]
    scores = compute_all_scores(weak, make_labeller("weak_class_majority"), records)
    assert set(scores) == {(0.5, 0.5, 0.5)}


def make_random_record(rng, has_classes):
    words = rng.choices(WORDS, k=rng.randint(1, 4))
    record = {"text": " ".join(words)}
    if has_classes:
        label = rng.choice(["LOC", "PER", "MISC"])
        return record | rng.choice([{"label": label}, {"cats": {label: rng.randint(0, 1)}}])
    record |= {"spans": [], "uncertain": [], "incorrect_spans": []}
    start = 0
    for word in words:
        span = {"start": start, "end": (start := start + len(word) + 1) - 1}
        if key := rng.choice([None, "spans", "spans", "uncertain", "incorrect_spans"]):
            label = {"label": rng.choice(["LOC", "PER", "MISC"])}
            record[key].append(span if key == "uncertain" else span | label)
    return record


@pytest.mark.parametrize(
    ("factory", "config", "has_classes"),
    [
        ("weak_majority", {}, False),
        ("weak_class_majority", {}, True),
        ("weak_class_majority", {"multilabel": True}, True),
        ("weak_class_majority", {"units": "mentions"}, False),
    ],
)
def test_scores_random_gold_agree_in_every_interface_and_order(weak, factory, config, has_classes):
    rng, nlp = random.Random(0), make_labeller(factory, **config)
    records = [make_random_record(rng, has_classes) for _ in range(150)]
    scores = compute_all_scores(weak, nlp, records)
    rng.shuffle(records)
    (row,) = {*scores, *compute_all_scores(weak, nlp, records)}
    assert all(0 < value < 1 for value in row)


def test_scores_misspelt_gold_label_is_refused_everywhere(weak):
    nlp = make_labeller("weak_class_majority")
    nlp.to_disk("labeller")
    srsly.write_jsonl(
        "gold.jsonl", [{"text": "Oslo", "label": "loc"}, {"text": "Ada", "label": "PER"}]
    )
    for command in (
        "evaluate labeller gold.jsonl",
        "analyze labeller gold.jsonl --gold gold.jsonl",
    ):
        assert "Did you mean 'LOC'" in weak(command, fails=True)
    with pytest.raises(WeakError, match="Did you mean 'LOC'"):
        nlp.evaluate([Example(nlp.make_doc(x.text), x) for x in read_docs("gold.jsonl", nlp)])


def test_scores_text_that_was_learned_from_is_excluded_and_counted(weak):
    nlp = make_labeller("weak_class_majority")
    records = [{"text": "Oslo", "label": "LOC"}, {"text": "Ada", "label": "LOC"}]
    srsly.write_jsonl("train.jsonl", [{"text": " Oslo\n", "label": "LOC"}])
    nlp.get_pipe("out").fit(nlp.pipe(["Oslo"]), gold="train.jsonl")
    assert set(compute_all_scores(weak, nlp, records)) == {(0, 0, 0)}
    for command in (
        "evaluate labeller gold.jsonl",
        "report labeller gold.jsonl r.html --gold gold.jsonl",
    ):
        assert "1 gold texts are not scored" in weak(command)
    assert "2 gold texts are not scored" in weak(
        "evaluate labeller gold.jsonl --fit-gold gold.jsonl"
    )


def test_read_gold_predicted_entities_are_no_gold_until_they_are_corrected():
    doc = make_labeller(annotate_ents=True)("Ada left Oslo")
    assert len(doc.ents) == 2
    assert read_gold(doc) == Gold()
    doc.ents = doc.ents[:1]
    assert read_gold(doc).spans == [(0, 1, "PER")]


def test_evaluate_example_source_is_timed_without_its_cache(weak, tmp_path, monkeypatch):
    nlp = spacy.blank("en")
    source = nlp.add_pipe(
        "weak_similar_texts", config={"encoder": make_tiny_encoder(tmp_path / "encoder")}
    )
    source.add_examples({"LOC": ["a city"], "PER": ["a person"]})
    nlp.add_pipe("weak_class_majority", config={"labels": ["LOC", "PER"]})
    nlp.to_disk("labeller")
    srsly.write_jsonl("gold.jsonl", [{"text": x, "label": "LOC"} for x in ("Oslo", "Lima")])
    cache_reads = []
    monkeypatch.setattr(
        "spacy_weak.util.cache.DiskCache.get", lambda _, keys: cache_reads.append(keys)
    )
    assert "Words a second" in weak("evaluate labeller gold.jsonl")
    assert not cache_reads
