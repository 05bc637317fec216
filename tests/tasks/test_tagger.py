import json
import random
import shutil

import numpy as np
import pytest
import spacy
from spacy.cli.train import train
from spacy.tokens import Doc, DocBin
from spacy.training import Example

from spacy_weak.errors import WeakError

PEOPLE, PLACES = ["Ann Lee", "Bo", "Cy Young", "Dora"], ["Oslo", "Rome", "New York"]
FRAMES = ["we met {0} in {1} .", "{1} is where {0} lives .", "nothing new today ."]
SENTENCE, ENTITIES = "we met Ann Lee in Rome .", [("Ann Lee", "PERSON"), ("Rome", "PLACE")]


def texts(count, seed=0):
    pick = random.Random(seed).choice
    return [pick(FRAMES).format(pick(PEOPLE), pick(PLACES)) for _ in range(count)]


def labeller(**entries):
    nlp = spacy.blank("en")
    nlp.add_pipe("weak_gazetteer", "names").add_entries({"PERSON": PEOPLE, **entries})
    nlp.add_pipe("weak_majority", "vote", config={"labels": ["PERSON", "PLACE"]})
    return nlp


def entities(doc):
    return [(span.text, span.label_) for span in doc.ents]


@pytest.fixture(scope="module")
def trained(root, tiny_encoder, tmp_path_factory):
    folder = tmp_path_factory.mktemp("training")
    DocBin(docs=labeller(PLACE=PLACES).pipe(texts(200))).to_disk(folder / "corpus.spacy")
    settings = {
        "paths.train": str(folder / "corpus.spacy"),
        "paths.encoder": str(shutil.copytree(tiny_encoder, folder / "encoder")),
        "training.max_steps": 120,
        "components.weak_tagger.model.encoder.learn_rate": 0.005,
        "training.optimizer.learn_rate": 0.01,
        "corpora.train.min_words": 10_000,
    }
    train(root / "configs/tagger.cfg", folder, overrides=settings)
    shutil.rmtree(folder / "encoder")  # a saved model must not need it
    return folder


@pytest.fixture(scope="module")
def tagger(trained):
    return spacy.load(trained / "model-best")


def test_model_best_is_the_end_of_training(trained, tagger):
    best, last = (trained / name / "weak_tagger" for name in ("model-best", "model-last"))
    weights = "encoder.weights.safetensors"
    assert (best / weights).read_bytes() == (last / weights).read_bytes()
    assert entities(tagger(SENTENCE)) == ENTITIES
    assert tagger.get_pipe("weak_tagger").exam.spans > 0


def test_the_same_alone_in_a_batch_and_reloaded(tagger):
    some = [*texts(20, seed=1), "", " ", "Bo\n\nOslo", " ".join(texts(60))]
    copy = spacy.util.load_model_from_config(tagger.config).from_bytes(tagger.to_bytes())
    for text, in_batch in zip(some, tagger.pipe(some), strict=True):
        for doc in tagger(text), copy(text):
            assert entities(doc) == entities(in_batch)
            scores = (d.spans["weak_tagger"].attrs["scores"] for d in (doc, in_batch))
            np.testing.assert_allclose(*scores, atol=1e-5)


def test_a_docs_own_entities_are_replaced(tagger):
    doc = Doc(tagger.vocab, SENTENCE.split(), ents=["B-OLD", *"OOOOOO"])
    assert entities(tagger(doc)) == ENTITIES


def test_the_blend_adds_what_other_rules_lack_and_keeps_vetoes(tagger, tmp_path):
    nlp = labeller(**{"!PLACE": ["Oslo"]})
    nlp.add_pipe("weak_tagger", source=tagger)
    blend = nlp.add_pipe("weak_span_blend")
    assert entities(nlp(SENTENCE)) == ENTITIES[:1]
    blend.fit(nlp.pipe(texts(100)))
    nlp.to_disk(tmp_path)
    for pipeline in nlp, spacy.load(tmp_path):
        assert entities(pipeline(SENTENCE)) == ENTITIES
        assert entities(pipeline("we met Bo in Oslo .")) == [("Bo", "PERSON")]


def test_plain_examples_with_other_tokens_teach_it(nlp, tiny_encoder):
    encoder = {"name": tiny_encoder, "learn_rate": 0.01}
    nlp.add_pipe("weak_tagger", config={"model": {"encoder": encoder}})
    gold = Doc(nlp.vocab, ["can't", "see", "Bo"], ents=["O", "O", "B-PERSON"])
    examples = [Example(nlp.make_doc(gold.text), gold)]
    spacy.util.fix_random_seed(0)
    optimizer = nlp.initialize(lambda: examples)
    optimizer.learn_rate = 0.02
    for _ in range(60):
        nlp.update(examples, sgd=optimizer)
    assert entities(nlp(gold.text))[-1] == ("Bo", "PERSON")
    assert nlp(gold.text)[2].ent_iob_ == "O"


def test_an_untrained_or_untaught_tagger_says_so(nlp):
    nlp.add_pipe("weak_tagger")
    with pytest.raises(WeakError, match="not been trained"):
        nlp("Bo")
    with pytest.raises(WeakError, match="no entity to learn from"):
        nlp.initialize()


def test_a_damaged_or_newer_model_is_refused(trained, tmp_path):
    folder = shutil.copytree(trained / "model-best", tmp_path / "model")
    (folder / "weak_tagger/encoder.weights.safetensors").write_bytes(b"cut off")
    with pytest.raises(WeakError, match="damaged"):
        spacy.load(folder)
    (folder / "weak_tagger/student.json").write_text(json.dumps({"version": 99}))
    with pytest.raises(WeakError, match="Upgrade"):
        spacy.load(folder)
