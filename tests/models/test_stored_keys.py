"""The stored keys of the label models are a file format: a change needs a migration."""

from dataclasses import dataclass, fields, is_dataclass
from typing import get_args, get_type_hints

import pytest
import spacy
import srsly

from spacy_weak.util.stored_fields import deserialize_dataclass, serialize_dataclass, stored_field

SOURCE_KEYS = "panel.names panel.likeness panel.channels panel.weights"
EMISSIONS = "emissions.votes emissions.silence"
WORDS = """words.words words.counts words.prior words.smoothing words.context_weight
    words.context_smoothing"""
EXPECTED_KEYS = {
    "SegmentParameters": f"""{SOURCE_KEYS} {WORDS} ignored prior votes silence overlap habits joins
        vague_weight usual_overlap lone_look_weight word_weight looks.words looks.shapes
        looks.shape looks.share looks.odds looks.applies looks.weight looks.floor
        calibration.scale calibration.knee calibration.slope calibration.shift""",
    "TokenParameters": f"{SOURCE_KEYS} {EMISSIONS} tagging transitions",
    "BayesParameters": f"""{SOURCE_KEYS} {WORDS} votes prior lead silence sharing word_weight
        words_overrule""",
    "MultinomialParameters": f"{SOURCE_KEYS} {EMISSIONS} prior",
}
MODELS = [
    ("weak_hmm", "spacy_weak.Segments.v1", "SegmentParameters"),
    ("weak_hmm", "spacy_weak.TokenHMM.v1", "TokenParameters"),
    ("weak_naive_bayes", "spacy_weak.NaiveBayes.v1", "BayesParameters"),
    ("weak_naive_bayes", "spacy_weak.MultinomialBayes.v1", "MultinomialParameters"),
]


def list_key_paths(data, prefix=""):
    for key, value in data.items():
        if isinstance(value, dict):
            yield from list_key_paths(value, f"{prefix}{key}.")
        else:
            yield prefix + key


def list_fields(annotation):
    for cls in filter(is_dataclass, (annotation, *get_args(annotation))):
        for field in fields(cls):
            yield field
            yield from list_fields(get_type_hints(cls)[field.name])


@pytest.mark.parametrize(("factory", "label_model", "model_id"), MODELS)
def test_fitted_aggregator_stores_expected_key_tree(nlp, factory, label_model, model_id):
    for name, entry in ("first", "Rome"), ("second", "Lima"):
        nlp.add_pipe("weak_gazetteer", name).add_entries({"A": ["Oslo", entry], "B": ["Ada"]})
    names = ["Oslo", "Rome", "Lima", "Ada"] * 25
    docs = list(nlp.pipe(f"we saw {name} on day {index}" for index, name in enumerate(names)))
    config = {"labels": ["A", "B"], "label_model": {"@misc": label_model}}
    stored = srsly.msgpack_loads(nlp.add_pipe(factory, config=config).fit(docs).to_bytes())
    assert stored["version"] == 4
    assert stored["data"].keys() == {"schemes", "sources", "parameters", "gold_hashes"}
    assert stored["data"]["schemes"][0][0] == model_id
    (parameters,) = stored["data"]["parameters"]
    assert set(list_key_paths(parameters)) == set(EXPECTED_KEYS[model_id].split())


@pytest.mark.parametrize(("label_model", "model_id"), [model[1:] for model in MODELS])
def test_builtin_model_declares_its_id_and_every_key(label_model, model_id):
    make_model = spacy.registry.get("misc", label_model)()
    parameter_type = getattr(make_model, "func", make_model).parameter_type
    assert parameter_type.stored_id == model_id
    assert [field.name for field in list_fields(parameter_type) if not field.metadata] == []


@dataclass
class Inner:
    renamed: int = stored_field("original")


@dataclass
class Outer:
    undeclared: str
    child: Inner | None = stored_field("inner", None)


@pytest.mark.parametrize(("child", "expected"), [(Inner(1), {"original": 1}), (None, None)])
def test_dataclass_round_trips_under_declared_keys(child, expected):
    data = serialize_dataclass(Outer("text", child))
    assert data == {"undeclared": "text", "inner": expected}
    assert deserialize_dataclass(Outer, data) == Outer("text", child)


def test_deserialize_dataclass_with_missing_key_does_not_use_default():
    with pytest.raises(KeyError, match="inner"):
        deserialize_dataclass(Outer, {"undeclared": "text"})
