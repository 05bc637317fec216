"""Writing a DocBin, and reading only its words."""

from pathlib import Path

import pytest
from spacy.tokens import Doc, DocBin, Span
from spacy.vocab import Vocab

from spacy_weak.corpus.formats.docbin import deserialize_words, serialize_docbin, serialize_tokens


@pytest.fixture
def docs():
    parsed = Doc(
        Vocab(),
        words=["Ada", "left", "Bo", "stays"],
        spaces=[True, False, True, False],
        tags=["NNP", "VBD", "NNP", "VBZ"],
        pos=["PROPN", "VERB", "PROPN", "VERB"],
        morphs=["Number=Sing", "Tense=Past", "", ""],
        lemmas=["Ada", "leave", "Bo", "stay"],
        heads=[1, 1, 3, 3],
        deps=["nsubj", "ROOT", "nsubj", "ROOT"],
    )
    parsed[1].norm_ = "departed"
    parsed.ents = [Span(parsed, 0, 1, "PER", kb_id="Q7259", span_id="ada")]
    parsed.spans["sc"] = [Span(parsed, 2, 4, "EVENT", kb_id="Q1", span_id="event")]
    parsed.spans["sc"].attrs["scores"] = [0.5]
    parsed.spans["alias"], parsed.spans["empty"] = parsed.spans["sc"], []
    parsed.cats, parsed.user_data = {"A": 1.0}, {"id": 7, ("._.", "note", None, None): "x"}
    return [parsed, Doc(Vocab()), Doc(Vocab(), ["other", "vocabulary"])]


def test_serialize_docbin_without_docs_is_readable():
    assert len(DocBin().from_bytes(serialize_docbin([], Path("docs.spacy")))) == 0


def test_deserialize_words_keeps_text_and_sentences(docs):
    parsed, empty, unsplit = deserialize_words(serialize_tokens(docs), Vocab())
    assert [sentence.text for sentence in parsed.sents] == ["Ada left", "Bo stays"]
    assert (len(empty), unsplit.text) == (0, "other vocabulary ")
    assert not unsplit.has_annotation("SENT_START")
