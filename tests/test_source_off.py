"""A source that is off, removed or absent has no effect anywhere."""

import random
from dataclasses import replace
from pathlib import Path

import pytest
import spacy
from spacy.tokens import DocBin
from spacy.training import Example

from spacy_weak import read_docs, training_docs
from spacy_weak.tokens.aggregate import read_aggregate
from spacy_weak.training.readers import make_targets_reader

pytestmark = pytest.mark.usefixtures("plain_tokenizer")

WORDS = ["Ada", "Bo", "Oslo", "Lima", "left", "saw", "in"]
ENTRIES = {
    "a": {"PER": ["Ada", "Bo"], "LOC": ["Oslo"]},
    "b": {"PER": ["Ada"], "LOC": ["Oslo", "Bo"], "!PER": ["in"]},
    "extra": {"O": ["Lima"], "!PER": ["Bo"], "LOC": ["saw"]},
}
NETWORK = {
    "@architectures": "spacy.HashEmbedCNN.v2",
    **{"width": 8, "depth": 1, "embed_size": 50, "window_size": 1, "maxout_pieces": 2},
    **{"subword_features": False, "pretrained_vectors": None},
}


def make_labeller(factory, sources, /, **config):
    nlp = spacy.blank("en")
    for name in sources:
        nlp.add_pipe("weak_gazetteer", name).add_entries(ENTRIES[name])
    nlp.add_pipe(factory, "out", config={"labels": ["PER", "LOC"], **config})
    return nlp


def compute_results(nlp, docs, path, end_model, combiner):
    """Return the export, the training targets, and the combined pipeline's predictions."""
    docs = list(nlp.get_pipe("out").fit(docs).pipe(docs))
    export = [doc.to_json() for doc in training_docs(docs)]
    DocBin(docs=docs).to_disk(path)
    examples = list(make_targets_reader(path, passes=1, min_words=0)(nlp))
    spacy.util.fix_random_seed(0)
    model = spacy.blank("en")
    model.add_pipe(end_model, config={"model": {"encoder": NETWORK}})
    optimizer = model.initialize(lambda: examples)
    for _ in range(3):
        model.update([Example(x.predicted.copy(), x.reference) for x in examples], sgd=optimizer)
    docs = list(nlp.add_pipe(end_model, source=model).pipe(docs))
    docs = nlp.add_pipe(combiner).fit(docs).pipe(docs)
    predictions = [([(x.start, x.label_) for x in doc.ents], doc.cats) for doc in docs]
    return export, [x.reference.user_data for x in examples], predictions


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*leaves out the votes")
@pytest.mark.parametrize(
    ("factory", "end_model", "combiner"),
    [
        ("weak_hmm", "weak_tagger", "weak_span_blend"),
        ("weak_majority", "weak_tagger", "weak_span_blend"),
        ("weak_naive_bayes", "weak_textcat", "weak_class_blend"),
        ("weak_class_majority", "weak_textcat", "weak_class_blend"),
    ],
)
def test_source_off_gives_the_labels_targets_and_predictions_of_absent(
    tmp_path, factory, end_model, combiner
):
    rng, results = random.Random(0), []
    texts = [" ".join(rng.choices(WORDS, k=rng.randint(1, 4))) for _ in range(60)]
    for sources, config in (
        (["a", "b"], {}),
        (ENTRIES, {"weights": {"extra": 0}}),
        (ENTRIES, {"sources": ["a", "b"]}),
        (ENTRIES, None),
    ):
        nlp = make_labeller(factory, sources, **config or {})
        docs = list(nlp.pipe(texts, disable=["out"]))
        for name in "ab":  # only the extra source is applied to this one
            del docs[0].spans[name]
        if config is None:
            nlp.remove_pipe("extra")
        results.append(compute_results(nlp, docs, tmp_path / "corpus.spacy", end_model, combiner))
    assert results[1:] == [results[0]] * 3


@pytest.mark.parametrize(
    ("factory", "config"),
    [
        ("weak_majority", {}),
        ("weak_hmm", {"states": "BIO"}),
        ("weak_naive_bayes", {"emissions": "multinomial"}),
        ("weak_class_majority", {"default_label": "PER"}),
    ],
)
def test_weight_zero_gives_the_aggregate_of_absent(factory, config):
    texts, results = ["Ada saw Oslo", "Bo saw Lima", "saw", "left"], []
    for sources, weights in (("ab", {}), (ENTRIES, {"extra": 0})):
        nlp = make_labeller(factory, sources, weights=weights, **config)
        nlp.get_pipe("out").fit(nlp.pipe(texts))
        results.append([replace(read_aggregate(doc), position=0) for doc in nlp.pipe(texts)])
    assert results[0] == results[1]


def test_class_targets_count_only_the_votes_of_the_aggregators_sources(tmp_path):
    nlp = make_labeller("weak_class_majority", ENTRIES, sources=["a"])
    nlp.add_pipe(
        "weak_class_majority", "other", config={"labels": ["PER", "LOC"], "sources": ["b"]}
    )
    DocBin(docs=[nlp("Bo saw Lima")]).to_disk(tmp_path / "corpus.spacy")
    example = next(make_targets_reader(tmp_path / "corpus.spacy", aggregate="out")(nlp))
    (item,) = example.reference.user_data.values()
    assert item.targets.votes == [("a", "PER")]
    assert item.targets.cats == {"PER": 1, "LOC": 0}


@pytest.mark.parametrize("setting", ['nlp.pipeline=["a","b","out"]', 'nlp.disabled=["extra"]'])
@pytest.mark.slow
def test_aggregate_after_removing_a_source_gives_a_fresh_build(weak, nlp, setting):
    config = make_labeller("weak_majority", ENTRIES).config
    config["initialize"]["components"] = {name: {"entries": x} for name, x in ENTRIES.items()}
    config.to_disk("rules.cfg")
    Path("texts.txt").write_text("Bo saw Lima\nAda left Oslo")
    weak("aggregate rules.cfg texts.txt out --cache votes")
    weak(f"aggregate rules.cfg texts.txt out --cache votes --set '{setting}'")
    weak(f"aggregate rules.cfg texts.txt fresh --set '{setting}'")
    rebuilt, fresh, votes = (
        [x.to_json() for x in read_docs(path, nlp)] for path in ("out", "fresh", "votes")
    )
    assert rebuilt == fresh
    assert votes[0]["spans"].keys() == {"a", "b"}


@pytest.mark.parametrize("is_sourced", [False, True])
def test_sourced_aggregator_counts_the_sources_of_its_new_pipeline(nlp, tmp_path, is_sourced):
    other, third = make_labeller("weak_majority", ["a"]), make_labeller("weak_majority", ["extra"])
    nlp.add_pipe("a", source=other)
    if is_sourced:
        nlp.add_pipe("extra", source=third)
    else:
        nlp.add_pipe("weak_gazetteer", "extra").add_entries(ENTRIES["extra"])
    nlp.add_pipe("out", source=other)
    nlp.to_disk(tmp_path)
    for pipeline in (nlp, spacy.load(tmp_path)):
        doc = pipeline("Ada saw Lima")
        assert [span.text for span in doc.spans["out"]] == ["Ada", "saw"]
