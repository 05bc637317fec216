"""Sources from examples: known votes with the default encoder, mechanics with a tiny one."""

import pickle

import pytest
import spacy
from tiny_encoder import make_tiny_encoder

from spacy_weak.errors import SetupError, WeakError
from spacy_weak.ml import embeddings
from spacy_weak.ml.embeddings import Embeddings
from spacy_weak.ml.encoder import Encoder

pytestmark = pytest.mark.slow

TICKETS = {
    "BILLING": ["I was charged twice", "please refund my payment", "the invoice is wrong"],
    "DELIVERY": ["my parcel has not arrived", "the courier lost the package"],
}


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return make_tiny_encoder(tmp_path_factory.mktemp("encoder"))


def make_pipeline(factory, examples=(), **config):
    nlp = spacy.blank("en")
    nlp.add_pipe(factory, name="near", config=config).add_examples(examples)
    return nlp


def get_labels(nlp, texts):
    return [[span.label_ for span in doc.spans["near"]] for doc in nlp.pipe(texts)]


def get_spans(nlp, text):
    doc = nlp(text)
    return [(span.text, span.label_) for span in doc.spans["near"]]


@pytest.mark.network
def test_similar_texts_examples_or_descriptions_vote_best_label():
    texts = ["refund the extra charge", "where is my package?", "Owls hunt at night.", "", " \n"]
    expected = [["BILLING"], ["DELIVERY"], [], [], []]
    assert get_labels(make_pipeline("weak_similar_texts", TICKETS), texts) == expected
    described = {"BILLING": "payments, charges and refunds", "DELIVERY": "a late or lost package"}
    assert get_labels(make_pipeline("weak_similar_texts", labels=described), texts) == expected


def test_similar_texts_tie_abstains(tiny):
    nlp = make_pipeline("weak_similar_texts", {"A": ["same"], "B": ["same"]}, encoder=tiny)
    assert get_labels(nlp, ["same"]) == [[]]


@pytest.mark.network
def test_similar_phrases_examples_find_similar_phrases():
    examples = {
        "DISEASE": ["breast cancer", "lung cancer", "type 2 diabetes"],
        "LOC": ["Norway", "Sweden", "Germany"],
    }
    nlp = make_pipeline("weak_similar_phrases", examples)
    text = "In Denmark, a baker with colon cancer sold his bicycle."
    assert get_spans(nlp, text) == [("Denmark", "LOC"), ("colon cancer", "DISEASE")]
    assert get_spans(nlp, "we are in denmark") == []  # all the examples have capitals
    assert get_labels(nlp, ["", "of the"]) == [[], []]


@pytest.mark.network
def test_similar_phrases_dissimilar_words_are_not_embedded_as_phrase(monkeypatch):
    nlp = make_pipeline("weak_similar_phrases", {"DISEASE": ["breast cancer", "lung cancer"]})
    embedded, embed_texts = set(), Embeddings.embed_texts

    def record_texts(self, texts):
        embedded.update(map(" ".join, texts))
        return embed_texts(self, texts)

    monkeypatch.setattr(Embeddings, "embed_texts", record_texts)
    assert get_spans(nlp, "a red bicycle and colon cancer") == [("colon cancer", "DISEASE")]
    assert "bicycle" in embedded
    assert "red bicycle" not in embedded


def test_similar_phrases_batch_keeps_texts_separate(tiny):
    nlp = make_pipeline("weak_similar_phrases", {"X": ["red fox"]}, encoder=tiny, threshold=0.999)
    assert get_labels(nlp, ["a red", "fox", "", "a red fox"]) == [[], [], [], ["X"]]


@pytest.mark.network
def test_similar_phrases_description_skips_description_words():
    nlp = make_pipeline("weak_similar_phrases", labels={"DISEASE": "a disease or disorder"})
    assert get_spans(nlp, "Of all diseases, it is a genetic disorder.") == [
        ("genetic disorder", "DISEASE")
    ]


@pytest.mark.parametrize("factory", ["weak_similar_texts", "weak_similar_phrases"])
def test_example_source_reloaded_votes_identically(factory, tiny, tmp_path):
    (tmp_path / "examples.csv").write_text("text,label\nred fox,A\n", encoding="utf-8")
    nlp = make_pipeline(
        factory, encoder=tiny, labels={"B": "costs $5"}, threshold=0.999, margin=0.0
    )
    nlp.get_pipe("near").initialize(path=str(tmp_path / "examples.csv"))
    nlp.to_disk(tmp_path / "saved")
    for copy in (nlp, spacy.load(tmp_path / "saved"), pickle.loads(pickle.dumps(nlp))):
        assert get_labels(copy, ["red fox", "zebra"]) == [["A"], []]
        assert copy.get_pipe("near").descriptions == {"B": "costs $5"}


def test_embeddings_cache_hit_skips_encoder_until_files_change(tmp_path, monkeypatch):
    name, texts = make_tiny_encoder(tmp_path), [["a", "b"], ["c"], ["a", "b"]]
    first = Embeddings(name).embed_texts(texts)
    assert (first[0] == first[2]).all() and (first**2).sum(1) == pytest.approx(1, abs=0.01)
    with monkeypatch.context() as patch:
        patch.setattr(Encoder, "from_pretrained", lambda *args: pytest.fail("loaded"))
        assert (Embeddings(name).embed_texts(texts) == first).all()
    make_tiny_encoder(tmp_path, ["more"])
    assert (Embeddings(name).embed_texts(texts) != first).any()


def test_embeddings_full_cache_warns_and_continues(tiny, monkeypatch):
    first = Embeddings(tiny).embed_texts([["a"]])
    monkeypatch.setattr(embeddings, "_MAX_CACHE_BYTES", 0)
    with pytest.warns(UserWarning, match="is full"):
        assert (Embeddings(tiny).embed_texts([["a"], ["new", "text"]])[0] == first).all()


def test_example_source_invalid_setup_raises(tmp_path):
    with pytest.raises(WeakError, match="add_examples"):
        make_pipeline("weak_similar_texts")("text")
    with pytest.raises(WeakError, match="an example is empty"):
        make_pipeline("weak_similar_texts", {"A": [" "]})
    with pytest.raises(WeakError, match=r"`threshold` must be in \[0, 1\]; got 60"):
        make_pipeline("weak_similar_phrases", threshold=60.0)
    with pytest.raises(SetupError, match="Can't load the encoder"):
        make_pipeline("weak_similar_texts", TICKETS, encoder=str(tmp_path))("text")


@pytest.mark.network
@pytest.mark.parametrize("separator", ["\n", "\r\n", "\t", "  ", "\xa0", "\u200b", " \u200b "])
def test_similar_phrases_any_separator_finds_whole_phrase(separator):
    nlp = make_pipeline("weak_similar_phrases", {"DISEASE": ["lung cancer", "breast cancer"]})
    phrase = f"colon{separator}cancer"
    assert get_spans(nlp, f"\nA baker with {phrase}\n") == [(phrase, "DISEASE")]


def test_similar_texts_invisible_characters_change_no_vote(tiny):
    nlp = make_pipeline("weak_similar_texts", {"A": ["red fox"]}, encoder=tiny, threshold=0.999)
    assert get_labels(nlp, ["red \u200b fox", "red\u200bfox", "\ufeff"]) == [["A"], ["A"], []]


@pytest.mark.network
def test_similar_texts_unknown_wordpieces_abstain():
    examples = {"POS": ["😍😍", "I love it 😍"], "NEG": ["awful", "I hate it"]}
    nlp = make_pipeline("weak_similar_texts", examples, threshold=0.0, margin=0.0)
    texts = [
        "😡",
        "😡 !!!",
        "อาหารแย่มาก บริการช้า",
        "อาหารแย่มาก 5",
        "terrible 😡 😡 😡",
        "I love this",
    ]
    assert get_labels(nlp, texts) == [[], [], [], [], ["NEG"], ["POS"]]


@pytest.mark.parametrize("factory", ["weak_similar_texts", "weak_similar_phrases"])
def test_example_source_only_unknown_examples_warns_and_abstains(factory, tiny):
    nlp = make_pipeline(factory, {"A": ["рак"]}, encoder=tiny, threshold=0.0)
    with pytest.warns(UserWarning, match="never votes 'A'"):
        assert get_labels(nlp, ["дом", "fox"]) == [[], []]
