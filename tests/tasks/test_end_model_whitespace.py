"""Whitespace and invisible characters between words change no prediction of an end model."""

import random

import numpy as np
import pytest
import spacy
from spacy.tokens import Doc
from spacy.training import Example

from spacy_weak.ml.words import split_words

pytestmark = pytest.mark.slow

PEOPLE, CITIES = ["Tom Baker", "Bo", "Ann Mae Lee"], ["Lima", "New York"]
TEMPLATES = ["{0} flew to {1} .", "Yesterday {0} didn't open a shop .", "{1} is big ."]
SEPARATORS = ["\n", "\r\n", "\t", "  ", "\xa0", "\u2009", "\u3000", " \n\n ", "\u2028", "\x0c"]
SEPARATORS += [" \u200b ", "\u200b ", " \u200b", " \ufeff", "\u2060 ", "\u200e\n\u200f", "\xad "]
CNN = {"@architectures": "spacy.HashEmbedCNN.v2", "width": 32, "depth": 2, "embed_size": 500}
CNN |= {"window_size": 1, "maxout_pieces": 2, "subword_features": True, "pretrained_vectors": None}
TEXTS = [x.format(person, city) for x in TEMPLATES for person in PEOPLE for city in CITIES]


def replace_spaces(text, rng):
    return "".join(rng.choice(SEPARATORS) + word for word in text.split()) + rng.choice(SEPARATORS)


def make_example(nlp, text):
    reference = nlp.make_doc(text)
    words, indices = split_words(reference)
    reference.ents = [
        spacy.tokens.Span(reference, indices[start], indices[start + len(name) - 1] + 1, label)
        for label, names in (("PERSON", PEOPLE), ("CITY", CITIES))
        for name in map(str.split, names)
        for start in range(len(words))
        if words[start : start + len(name)] == name
    ]
    reference.cats = {"TRAVEL": float("flew" in text), "OTHER": float("flew" not in text)}
    return Example(nlp.make_doc(text), reference)


def train_pipeline(factory, encoder, texts, step_count):
    spacy.util.fix_random_seed(0)
    nlp = spacy.blank("en")
    nlp.add_pipe(factory, "model", config={"model": {"encoder": encoder}})
    examples = [make_example(nlp, text) for text in texts]
    optimizer = nlp.initialize(lambda: examples)
    optimizer.learn_rate = 0.02
    for _ in range(step_count):
        nlp.update(examples, sgd=optimizer)
    return nlp


def get_entities(doc):
    words, indices = split_words(doc)
    return [
        (" ".join(w for w, i in zip(words, indices, strict=True) if x.start <= i < x.end), x.label_)
        for x in doc.ents
    ]


@pytest.fixture(scope="module", params=["pretrained", "cnn"])
def encoder(request, tiny_encoder):
    return CNN if request.param == "cnn" else {"name": tiny_encoder, "learn_rate": 0.01}


@pytest.fixture(scope="module")
def tagger(encoder):
    return train_pipeline("weak_tagger", encoder, TEXTS, 60)


def test_tagger_random_whitespace_changes_no_entity(tagger):
    rng = random.Random(0)
    assert get_entities(tagger(TEXTS[1])) == [("Tom Baker", "PERSON"), ("New York", "CITY")]
    for text in TEXTS:
        expected = tagger(text)
        for doc in tagger.pipe(replace_spaces(text, rng) for _ in range(10)):
            assert get_entities(doc) == get_entities(expected), repr(doc.text)
            assert all(x.text == x.text.strip() for x in doc.ents)
            scores = (x.spans["model"].attrs["scores"] for x in (doc, expected))
            np.testing.assert_allclose(*scores, atol=0.01)


@pytest.mark.parametrize(
    "name", ["Tom\nBaker", "Tom\u200bBaker", "Tom\u2060Baker", "Tom Ba\xadker", "\ufeffTom Baker"]
)
def test_tagger_separator_inside_name_returns_whole_name(tagger, name):
    assert [x.text for x in tagger(f"{name} flew to Lima.").ents] == [name, "Lima"]


def test_tagger_invisible_character_blocks_tokenizer_tags_whole_token(tagger):
    assert [x.text for x in tagger("Bo flew to Lima.\u200b").ents] == ["Bo", "Lima.\u200b"]


def test_tagger_blank_docs_have_no_entities(tagger):
    assert [doc.ents for doc in tagger.pipe(["", " \n", "\u200b"])] == [(), (), ()]


def test_tagger_training_on_random_whitespace_learns_same_entities(encoder):
    rng = random.Random(1)
    nlp = train_pipeline("weak_tagger", encoder, [replace_spaces(x, rng) for x in TEXTS], 60)
    for text in TEXTS:
        assert get_entities(nlp(text)) == get_entities(make_example(nlp, text).reference)


def test_textcat_random_whitespace_changes_no_score(encoder):
    rng = random.Random(2)
    nlp = train_pipeline("weak_textcat", encoder, [replace_spaces(x, rng) for x in TEXTS], 5)
    for text in TEXTS:
        assert nlp(replace_spaces(text, rng)).cats == pytest.approx(nlp(text).cats, abs=0.002)
    assert nlp(" \n\u200b").cats == nlp("").cats


def test_split_words_doc_without_language_uses_multilingual_tokenizer():
    doc = Doc(spacy.Vocab(), ["a\u200bb,", "\n", "c"])
    assert split_words(doc) == (["a", "b", ",", "c"], [0, 0, 0, 2])
