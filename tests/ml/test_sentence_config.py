"""Embeddings use a model's own prompt and pooling. The expected vectors come from transformers."""

import json

import numpy as np
import pytest
import spacy
from tiny_encoder import make_tiny_encoder
lazy import safetensors.numpy
lazy import transformers

from spacy_weak import WeakError
from spacy_weak.ml.embeddings import Embeddings

pytestmark = pytest.mark.slow

TEXTS = ["a red fox", "no", "the quick brown fox jumps"]
PROMPTS = {"query": "query: ", "document": "passage: ", "topic": "topic: "}


def write_modules(directory, **configs):
    modules = [{"path": "", "type": "sentence_transformers.models.Transformer"}]
    for name, config in configs.items():
        modules.append({"path": name, "type": f"sentence_transformers.models.{name}"})
        (directory / name).mkdir()
        (directory / name / "config.json").write_text(json.dumps(config))
    (directory / "modules.json").write_text(json.dumps(modules))


def assert_embeddings_match(name, pool, expected_prompt="", **options):
    model = transformers.AutoModel.from_pretrained(name)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    actual = Embeddings(str(name), **options).embed_texts([text.split() for text in TEXTS])
    for text, row in zip(TEXTS, actual, strict=True):
        output = model(**tokenizer(expected_prompt + text, return_tensors="pt"))
        expected = pool(output.last_hidden_state[0].detach().numpy())
        assert np.linalg.norm(row - expected / np.linalg.norm(expected)) < 0.02


def pool_mean(vectors):
    return vectors.mean(0)


@pytest.mark.parametrize(
    "config, pool",
    [
        ({"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}, lambda x: x[0]),
        ({"pooling_mode": "cls"}, lambda x: x[0]),
        ({"pooling_mode_max_tokens": True}, lambda x: x.max(0)),
        ({"pooling_mode_lasttoken": True}, lambda x: x[-1]),
        ({"pooling_mode": "weightedmean"}, lambda x: np.arange(1, len(x) + 1) @ x),
        ({"pooling_mode": ["cls", "mean"]}, lambda x: np.concatenate([x[0], x.mean(0)])),
    ],
)
def test_embeddings_declared_pooling_is_applied(tmp_path, config, pool):
    make_tiny_encoder(tmp_path)
    write_modules(tmp_path, Pooling=config, Normalize={})
    assert_embeddings_match(tmp_path, pool)


@pytest.mark.parametrize("default, expected", [(None, "query: "), ("topic", "topic: ")])
@pytest.mark.parametrize("include_prompt", [True, False])
def test_embeddings_declared_prompt_is_prepended(tmp_path, default, expected, include_prompt):
    make_tiny_encoder(tmp_path, ["query", "topic"])
    write_modules(tmp_path, Pooling={"pooling_mode": "mean", "include_prompt": include_prompt})
    config = {"prompts": PROMPTS, "default_prompt_name": default}
    (tmp_path / "config_sentence_transformers.json").write_text(json.dumps(config))
    assert_embeddings_match(tmp_path, lambda x: x[0 if include_prompt else 3 :].mean(0), expected)


def test_embeddings_prompt_setting_changes_cache_key(tmp_path):
    make_tiny_encoder(tmp_path)
    for prompt in ("one: ", "two: "):
        assert_embeddings_match(tmp_path, pool_mean, prompt, prompt=prompt)


def test_embeddings_renamed_e5_copy_gets_query_prompt(tmp_path):
    make_tiny_encoder(tmp_path)
    (tmp_path / "README.md").write_text('# Each input text should start with "query: " or ...')
    assert_embeddings_match(tmp_path, pool_mean, "query: ")


@pytest.mark.network
def test_embeddings_e5_gets_query_prompt():
    assert_embeddings_match("intfloat/e5-small-v2", pool_mean, "query: ")


def test_embeddings_dense_module_is_applied_or_reported_missing(tmp_path):
    make_tiny_encoder(tmp_path)
    dense = {"activation_function": "torch.nn.modules.activation.Tanh"}
    write_modules(tmp_path, Pooling={"pooling_mode": "cls"}, Dense=dense)
    with pytest.raises(WeakError, match="Dense/model.safetensors"):
        Embeddings(str(tmp_path)).embed_texts([["a"]])
    weight, bias = np.random.default_rng(0).normal(0, 0.2, (4, 32)), np.ones(4)
    weights = {"linear.weight": weight, "linear.bias": bias}
    safetensors.numpy.save_file(weights, tmp_path / "Dense/model.safetensors")
    assert_embeddings_match(tmp_path, lambda x: np.tanh(weight @ x[0] + bias))


@pytest.mark.parametrize("modules", [{"LSTM": {}}, {"Pooling": {"pooling_mode": "LSTM"}}])
def test_embeddings_unsupported_module_raises(tmp_path, modules):
    make_tiny_encoder(tmp_path)
    write_modules(tmp_path, **modules)
    with pytest.raises(WeakError, match="'LSTM' is not one of"):
        Embeddings(str(tmp_path)).embed_texts([["a"]])


def test_similar_texts_prompt_and_text_beyond_position_limit_votes(tmp_path):
    nlp, text = spacy.blank("en"), "long text " * 100
    config = {"encoder": make_tiny_encoder(tmp_path), "prompt": "query: ", "threshold": 0.999}
    nlp.add_pipe("weak_similar_texts", "near", config=config).add_examples({"A": [text]})
    assert [len(doc.spans["near"]) for doc in nlp.pipe([text, "no"])] == [1, 0]
