"""These tests download three real models from Hugging Face."""

import pytest
lazy import transformers

from spacy_weak import WeakError
from spacy_weak.ml.huggingface import Transformer

pytestmark = [pytest.mark.slow, pytest.mark.network]

NER = "dslim/bert-base-NER"
SENTIMENT = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
ENTAILMENT = "cross-encoder/nli-MiniLM2-L6-H768"


def test_weak_transformer_long_document_is_fully_tagged(nlp, add_source, get_vote_texts):
    votes = add_source(
        "weak_transformer", model=NER, window=32, batch_size=4, label_map={"PER": "PERSON"}
    )
    sentence = "Angela Merkel flew to New\nYork on a rainy day. "
    docs = nlp.pipe([sentence * 12, "", " ", "She works for Microsoft."])
    assert [get_vote_texts(doc, votes.source.name) for doc in docs] == [
        ["Angela Merkel/PERSON", "New\nYork/LOC"] * 12,
        [],
        [],
        ["Microsoft/ORG"],
    ]


def test_weak_transformer_model_for_other_task_raises(add_source):
    with pytest.raises(WeakError, match="not trained for TokenClassification"):
        add_source("weak_transformer", model=SENTIMENT)("Oslo")


def test_huggingface_classifier_long_text_reads_all_windows(nlp, add_source):
    classifier = {"@misc": "spacy_weak.HuggingFace.v1", "model": SENTIMENT, "window": 16}
    name = add_source("weak_classifier", classifier=classifier).source.name
    texts = ["A lovely film. " * 4 + "A dull, awful mess. " * 12, "A lovely film."]
    assert [doc.spans[name][0].label_ for doc in nlp.pipe(texts)] == ["NEGATIVE", "POSITIVE"]


def test_zero_shot_long_and_short_texts_vote_entailed_label(nlp, add_source):
    classifier = {"@misc": "spacy_weak.ZeroShot.v1", "model": ENTAILMENT, "window": 32}
    votes = add_source(
        "weak_classifier", classifier={**classifier, "labels": ["sports", "cooking"]}
    )
    texts = ["The striker scored twice in the football match. " * 6, "Fry the onions in butter."]
    labels = [doc.spans[votes.source.name][0].label_ for doc in nlp.pipe(texts)]
    assert labels == ["sports", "cooking"]


def test_zero_shot_long_hypothesis_widens_window_or_raises(add_source):
    def add_zero_shot(words):
        labels = ["sports", "cooking"]
        template = "In short, " * (words // 3) + "this is about {}."
        classifier = {"model": ENTAILMENT, "window": 32, "labels": labels, "template": template}
        return add_source(
            "weak_classifier", classifier={"@misc": "spacy_weak.ZeroShot.v1", **classifier}
        )

    text = "The striker scored twice in the football match. " * 6
    assert add_zero_shot(30)(text) == [f"{text.strip()}/sports"]
    with pytest.raises(WeakError, match="Shorten the label or the template"):
        add_zero_shot(600)(text)


@pytest.mark.parametrize("head", ["TokenClassification", "SequenceClassification"])
def test_transformer_without_position_limit_runs(add_source, tmp_path, head):
    tokenizer = transformers.AutoTokenizer.from_pretrained(NER)
    sizes = {"d_model": 8, "n_layer": 1, "n_head": 1, "d_inner": 8, "vocab_size": len(tokenizer)}
    config = transformers.XLNetConfig(id2label={0: "O", 1: "B-X"}, initializer_range=1.0, **sizes)
    assert config.max_position_embeddings == -1
    model = getattr(transformers, f"XLNetFor{head}")(config)
    if head == "TokenClassification":
        model.classifier.bias.data[1] = 1000
    model.save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)
    if head == "TokenClassification":
        assert (
            add_source("weak_transformer", model=str(tmp_path))("Oslo " * 300) == ["Oslo/X"] * 300
        )
    else:  # the padding of a batch changes nothing
        classify = Transformer(str(tmp_path), head, "cpu", 64, 2).classify_texts
        assert classify(["a", "a b c d"])[0] == pytest.approx(classify(["a"])[0], abs=1e-3)
