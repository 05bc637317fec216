"""Word lists that 0.2.0 saved, as hashes of whole tokens, with the votes that it cast."""

import base64
import json
from pathlib import Path

import pytest

from spacy_weak.tokens.votes import read_votes

STORED = json.loads(Path(__file__).with_name("word_lists_format1.json").read_text("utf-8"))


def load_source(nlp, stored):
    source = nlp.add_pipe(stored["factory"], name="s", config=stored["config"])
    return source.from_bytes(base64.b64decode(stored["saved"]))


def compute_votes(nlp, source):
    docs = list(map(nlp.make_doc, STORED["texts"]))
    for token in (token for doc in docs for token in doc):
        token.lemma_ = token.text.removesuffix("e").upper()
    return [list(map(list, read_votes(doc, "s"))) for doc in source.pipe(docs)]


@pytest.mark.parametrize("stored", STORED["sources"])
def test_format1_list_votes_unchanged_before_and_after_saving(nlp, stored):
    source = load_source(nlp, stored)
    assert compute_votes(nlp, source) == stored["votes"]
    assert compute_votes(nlp, source.from_bytes(source.to_bytes())) == stored["votes"]


def test_format1_list_accepts_new_entries(nlp, get_vote_texts):
    source = load_source(nlp, STORED["sources"][0])
    source.add_entries({"Y": ["Wendy's"]})
    source.from_bytes(source.to_bytes())
    doc = nlp("St. Louis has McDonald's and Wendy’s")
    assert get_vote_texts(doc, "s") == ["St. Louis/X", "McDonald's/X", "Wendy’s/Y"]
