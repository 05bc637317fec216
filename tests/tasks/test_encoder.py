import numpy as np
import pytest
import spacy
from thinc.api import Adam

from spacy_weak.errors import WeakError
from spacy_weak.ml.layers import build_encoder
from spacy_weak.ml.windows import make_windows


@pytest.mark.parametrize("size", [16, 57, 160])
def test_make_windows_any_lengths_cover_each_piece_once_within_its_text(size):
    lengths = [0, *np.random.default_rng(0).integers(1, 500, 50).tolist(), size, size + 1]
    text_indices = np.repeat(np.arange(len(lengths)), lengths)
    windows = make_windows(lengths, size)
    assert [piece for w in windows for piece in range(w.start, w.end)] == [*range(sum(lengths))]
    assert all(len(w) <= size for w in windows)
    assert all(text_indices[w.left] == text_indices[w.right - 1] for w in windows)


@pytest.mark.slow
def test_encoder_long_text_reads_the_end(nlp, tiny_encoder):
    encoder = build_encoder(tiny_encoder).initialize()
    first, second = encoder.predict([nlp("word " * 400 + last) for last in ("abc", "xyz")])
    assert first.shape == (401, 32)
    np.testing.assert_allclose(first[:300], second[:300], atol=1e-4)
    assert not np.allclose(first[-1], second[-1], atol=1e-2)


@pytest.mark.slow
def test_encoder_no_tokens_returns_empty_arrays(nlp, tiny_encoder):
    encoder = build_encoder(tiny_encoder).initialize()
    assert encoder.predict([]) == []
    assert encoder.predict([nlp("")])[0].shape == (0, 32)


@pytest.mark.slow
@pytest.mark.network
def test_default_encoder_any_batch_returns_same_meaningful_vectors(nlp):
    encoder = build_encoder().initialize()
    docs = [nlp(text) for text in ("a small dog", "a little puppy", "the tax law", "x " * 300)]
    batched = encoder.predict(docs)
    dog, puppy, law, _ = (vectors.mean(0) for vectors in batched)
    assert dog @ puppy > 2 * dog @ law
    # With several threads, the order of summation depends on the batch's shape.
    for doc, vectors in zip(docs, batched, strict=True):
        errors = np.linalg.norm(encoder.predict([doc])[0] - vectors, axis=1)
        assert (errors < 0.02 * np.linalg.norm(vectors, axis=1)).all()


@pytest.mark.slow
def test_encoder_to_cpu_keeps_predictions(nlp, tiny_encoder):
    encoder = build_encoder(tiny_encoder)
    encoder.to_cpu()
    (expected,) = encoder.initialize().predict([nlp("a b")])
    encoder.to_cpu()
    np.testing.assert_array_equal(encoder.predict([nlp("a b")])[0], expected)


@pytest.mark.slow
def test_encoder_device_without_foreach_kernels_trains(nlp, tiny_encoder, monkeypatch):
    """Apple's MPS is such a device."""
    for name in ("_device_has_foreach_support", "_has_foreach_support"):
        monkeypatch.setattr(f"torch.nn.utils.clip_grad.{name}", lambda *args, **kwargs: False)
    encoder, docs = build_encoder(tiny_encoder).initialize(), [nlp("a b " * 400), nlp("c")]
    vectors, backprop = encoder.begin_update(docs)
    backprop([x * np.eye(32, dtype="f")[0] for x in vectors])
    encoder.finish_update(Adam())
    assert (encoder.predict(docs)[0][:, 0] ** 2).sum() < (vectors[0][:, 0] ** 2).sum()


@pytest.mark.parametrize(
    "path", ["configs/tagger.cfg", "spacy_weak/templates/classifier/configs/classifier.cfg"]
)
def test_training_config_on_gpu_does_not_require_pytorch(root, path):
    assert spacy.util.load_config(root / path).interpolate()["training"]["gpu_allocator"] is None


@pytest.mark.parametrize(
    "name, value, expected",
    [("window", 8, ">= 16"), ("learn_rate", -1.0, ">= 0"), ("hidden_share", 1.0, "in [0, 1)")],
)
def test_build_encoder_setting_out_of_range_names_it(name, value, expected):
    with pytest.raises(WeakError) as error:
        build_encoder(**{name: value})
    assert str(error.value) == f"spacy_weak.Encoder.v1: `{name}` must be {expected}; got {value}."
