"""All records of a text count, whatever their order."""

import random
from itertools import permutations

import numpy as np
import pytest
import spacy
import srsly
from spacy.tokens import DocBin

from spacy_weak import WeakError, read_docs, training_docs
from spacy_weak.tokens.gold import Gold
from spacy_weak.tokens.gold_index import GoldIndex
from spacy_weak.training.readers import make_targets_reader

TEXT = "Ada left Oslo"
ADA, OSLO = {"start": 0, "end": 3, "label": "PER"}, {"start": 9, "end": 13, "label": "LOC"}
BINARY = {"_view_id": "ner", "_input_hash": 1, "_task_hash": 2, "answer": "accept"}
PER, LOC = (0, 1, "PER"), (2, 3, "LOC")


@pytest.fixture
def read_records(nlp, tmp_path):
    def read(records):
        srsly.write_jsonl(tmp_path / "gold.jsonl", [{"text": TEXT} | x for x in records])
        return list(read_docs(tmp_path / "gold.jsonl", nlp))

    return read


@pytest.mark.parametrize(
    ("records", "expected"),
    [
        (
            [BINARY | {"spans": [ADA]}, BINARY | {"spans": [OSLO]}],
            Gold([PER, LOC], missing=((1, 2),)),
        ),
        ([{"spans": [ADA, OSLO]}, {"spans": [ADA]}], Gold([PER], missing=((2, 3),))),
        ([{"spans": [ADA, OSLO]}, {"spans": [ADA]}, {"spans": []}], Gold([PER])),
        ([{"spans": [OSLO | {"label": x}]} for x in "ABC"], Gold([], missing=((2, 3),))),
        ([BINARY | {"spans": [ADA]}, BINARY | {"spans": [ADA], "answer": "reject"}], Gold()),
        (
            [BINARY | {"spans": [ADA], "answer": x} for x in ("accept", "reject", "reject")],
            Gold([], missing=((0, 3),), incorrect=(PER,)),
        ),
        ([{"spans": [ADA]}, {"text": "Ada\nleft  Oslo", "cats": {"A": 1}}], Gold([PER], {"A": 1})),
        ([{"label": "A"}, {"label": "A"}, {"label": "B"}], Gold(None, {"A": 1, "B": 0}, True)),
        ([{"label": "A"}, {"label": "B"}], Gold()),
        ([{"label": x} for x in "ABC"], Gold()),
        ([{"cats": {x: 1}} for x in "AAB"], Gold(None, {"A": 1, "B": 0})),
        ([{"cats": {"X": 1}}, {"cats": {"Y": 1}}], Gold(None, {"X": 1, "Y": 1})),
        ([{"spans": []}, {"spans": []}, {"spans": [ADA], "adjudicated": True}], Gold([PER])),
    ],
)
def test_gold_index_merges_records_by_majority_in_any_order(read_records, records, expected):
    for docs in permutations(read_records(records)):
        (text,) = GoldIndex(docs, exclusive_labels="ABC").values()
        assert text.gold == expected


def make_labeller():
    nlp = spacy.blank("en")
    nlp.add_pipe("weak_gazetteer", "a").add_entries({"PER": ["Ada"], "LOC": ["Oslo"]})
    nlp.add_pipe("weak_gazetteer", "b").add_entries({"PER": ["Ada", "Oslo"]})
    nlp.add_pipe("weak_hmm", config={"labels": ["PER", "LOC"]})
    return nlp


def test_fit_and_targets_do_not_depend_on_the_order_of_gold_records(read_records, tmp_path):
    rng, nlp, results = random.Random(0), make_labeller(), []
    texts = [f"{TEXT} {index}" for index in range(12)]
    answers = ["accept", "accept", "reject"]
    records = [
        BINARY
        | {
            "text": rng.choice(texts[:8]),
            "spans": [rng.choice([ADA, OSLO])],
            "answer": rng.choice(answers),
        }
        for _ in range(40)
    ]
    for _ in range(2):
        rng.shuffle(records)
        hmm = nlp.get_pipe("weak_hmm").fit(nlp.pipe(texts), gold=read_records(records))
        DocBin(docs=nlp.pipe(texts)).to_disk(tmp_path / "corpus.spacy")
        reader = make_targets_reader(
            tmp_path / "corpus.spacy", tmp_path / "gold.jsonl", min_words=0
        )
        results.append((hmm.to_bytes(), [(x.text, x.reference.user_data) for x in reader(nlp)]))
    assert results[0] == results[1]


def test_fit_uses_every_record_of_a_text(read_records):
    nlp, scores = make_labeller(), []
    records = [BINARY | {"spans": [OSLO]}, BINARY | {"spans": [ADA]}]
    for gold in (records, records[1:]):
        nlp.get_pipe("weak_hmm").fit(nlp.pipe([TEXT]), gold=read_records(gold))
        scores.append(nlp(TEXT).spans["weak_hmm"].attrs["posterior"][-1][3])
    assert not np.isclose(*scores)


def test_training_gold_with_a_label_that_the_labeller_lacks_is_refused(read_records, tmp_path):
    nlp = make_labeller()
    nlp.get_pipe("weak_hmm").fit(nlp.pipe([TEXT]))
    DocBin(docs=nlp.pipe([TEXT])).to_disk(tmp_path / "corpus.spacy")
    gold = read_records([{"spans": [ADA | {"label": "PERSON"}, OSLO]}])
    with pytest.raises(WeakError, match="label 'PERSON'.*Did you mean 'PER'"):
        make_targets_reader(tmp_path / "corpus.spacy", tmp_path / "gold.jsonl")(nlp)
    with pytest.raises(WeakError, match="label 'PERSON'"):
        training_docs(nlp.pipe([TEXT]), gold=gold)
