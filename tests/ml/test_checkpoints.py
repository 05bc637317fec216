"""Every user of a Hugging Face model loads it completely, or raises an error."""

import json

import pytest
import spacy
from tiny_encoder import make_tiny_encoder
lazy import safetensors.torch
lazy import tokenizers
lazy import torch
lazy import transformers

from spacy_weak import WeakError
from spacy_weak.ml.layers import build_encoder

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("plain_tokenizer")]

HEADS = {"transformer": "TokenClassification", "classifier": "SequenceClassification"}
SIZES = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}


def run_model(consumer, directory, text="a b"):
    nlp, path = spacy.blank("en"), str(directory)
    if consumer == "encoder":
        return build_encoder(path).initialize().predict([nlp(text)])[0]
    if consumer == "embeddings":
        nlp.add_pipe("weak_similar_texts", "model", config={"encoder": path, "labels": {"A": "a"}})
    elif consumer == "transformer":
        nlp.add_pipe("weak_transformer", "model", config={"model": path})
    else:
        classifier = {"@misc": "spacy_weak.HuggingFace.v1", "model": path}
        nlp.add_pipe("weak_classifier", "model", config={"classifier": classifier})
    doc = nlp(text)
    return [span.text for span in doc.spans["model"]]


def save_checkpoint(consumer, directory):
    make_tiny_encoder(directory)
    if consumer in HEADS:
        model_class = getattr(transformers, f"BertFor{HEADS[consumer]}")
        model_class.from_pretrained(directory).save_pretrained(directory)


def remove_weights(directory, substring):
    weights = safetensors.torch.load((directory / "model.safetensors").read_bytes())
    weights = {key: value for key, value in weights.items() if substring not in key}
    safetensors.torch.save_file(weights, directory / "model.safetensors", {"format": "pt"})


def remove_tokenizer(directory):
    for file in [*directory.glob("tokenizer*"), *directory.glob("vocab*")]:
        file.unlink()


@pytest.fixture(params=["encoder", "embeddings", *HEADS])
def consumer(request, tmp_path):
    save_checkpoint(request.param, tmp_path)
    return request.param


def test_load_checkpoint_no_tokenizer_files_raises(consumer, tmp_path):
    remove_tokenizer(tmp_path)
    with pytest.raises(WeakError, match="no vocabulary"):
        run_model(consumer, tmp_path)


def test_load_checkpoint_missing_weights_names_one(consumer, tmp_path):
    remove_weights(tmp_path, "attention.self.query")
    with pytest.raises(WeakError, match="2 weights, such as .*query.bias"):
        run_model(consumer, tmp_path)


def test_load_checkpoint_wrong_shape_raises(consumer, tmp_path):
    config = json.loads((tmp_path / "config.json").read_text())
    (tmp_path / "config.json").write_text(json.dumps(config | {"intermediate_size": 8}))
    with pytest.raises(WeakError, match="shape"):
        run_model(consumer, tmp_path)


def test_load_checkpoint_truncated_weights_names_remedy(consumer, tmp_path):
    (tmp_path / "model.safetensors").write_bytes(b"truncated")
    with pytest.raises(WeakError, match="hf download"):
        run_model(consumer, tmp_path)


def test_load_checkpoint_tokenizer_of_larger_model_raises(consumer, tmp_path):
    make_tiny_encoder(tmp_path / "larger", [f"word{index}" for index in range(20)])
    (tmp_path / "larger/tokenizer.json").replace(tmp_path / "tokenizer.json")
    with pytest.raises(WeakError, match="embeds only"):
        run_model(consumer, tmp_path)


def test_load_checkpoint_bertweet_tokenizer_raises(consumer, tmp_path):
    remove_tokenizer(tmp_path)
    (tmp_path / "vocab.txt").write_text("a 1\nb 1\n")
    (tmp_path / "bpe.codes").write_text("a b 1\n")
    (tmp_path / "tokenizer_config.json").write_text('{"tokenizer_class": "BertweetTokenizer"}')
    with pytest.raises(WeakError, match="BertweetTokenizer .* fast tokenizer"):
        run_model(consumer, tmp_path)


def test_load_checkpoint_missing_pooler_raises_only_if_used(tmp_path):
    save_checkpoint("classifier", tmp_path)
    remove_weights(tmp_path, "pooler")
    assert run_model("encoder", tmp_path).shape == (2, 32)
    with pytest.raises(WeakError, match="pooler"):
        run_model("classifier", tmp_path)


@pytest.mark.parametrize(
    "model_type", ["roberta", "xlm-roberta", "deberta-v2", "modernbert", "mpnet"]
)
def test_load_checkpoint_other_architecture_without_tokenizer_raises(tmp_path, model_type):
    config = transformers.AutoConfig.for_model(model_type, **SIZES)
    transformers.AutoModel.from_config(config).save_pretrained(tmp_path)
    with pytest.raises(WeakError, match="tokenizer"):
        run_model("encoder", tmp_path)


def test_load_checkpoint_missing_merges_raises(tmp_path):
    transformers.RobertaModel(transformers.RobertaConfig(**SIZES)).save_pretrained(tmp_path)
    wordpieces = ["<s>", "<pad>", "</s>", "<unk>", "<mask>", "Ġ", "a", "b", "Ġa"]
    (tmp_path / "vocab.json").write_text(json.dumps({x: i for i, x in enumerate(wordpieces)}))
    with pytest.raises(WeakError, match="tokenizer"):
        run_model("encoder", tmp_path)


@pytest.mark.parametrize("tokenizer_class", ["PreTrainedTokenizerFast", "RobertaTokenizer"])
def test_weak_transformer_byte_level_tokenizer_sees_word_start_pieces(tmp_path, tokenizer_class):
    """The model tags exactly the piece "ĠOslo". ModernBERT has the generic tokenizer class."""
    backend = tokenizers.ByteLevelBPETokenizer()
    special_tokens = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
    backend.train_from_iterator(
        [" in Oslo"] * 2, special_tokens=special_tokens, show_progress=False
    )
    backend.save(str(tmp_path / "tokenizer.json"))
    settings = {"tokenizer_class": tokenizer_class, "pad_token": "<pad>"}
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(settings))
    special_ids = {f"{x}_token_id": 1 for x in ("pad", "bos", "eos", "cls", "sep")}
    config = transformers.ModernBertConfig(
        vocab_size=backend.get_vocab_size(), id2label={0: "O", 1: "B-LOC"}, **SIZES, **special_ids
    )
    model = transformers.ModernBertForTokenClassification(config)
    for name, weight in model.named_parameters():
        weight.data.fill_("norm" in name)
    model.get_input_embeddings().weight.data[backend.token_to_id("ĠOslo"), 0] = 1
    model.head.dense.weight.data = torch.eye(8)
    model.classifier.weight.data[1, 0] = 1
    model.save_pretrained(tmp_path)
    text = "Oslo in\nOslo in Os\xadlo in \u200bOslo \u200b in"
    assert run_model("transformer", tmp_path, text) == ["Oslo", "Oslo", "Os\xadlo", "\u200bOslo"]
