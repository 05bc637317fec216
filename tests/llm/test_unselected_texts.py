"""Training and the deployed pipeline, for texts that the language model did not see."""

from pathlib import Path

import pytest
import spacy
from spacy.cli.train import train

import spacy_weak
from spacy_weak.training.readers import make_targets_reader

pytestmark = pytest.mark.usefixtures("plain_tokenizer")

TEXTS = [f"Ada Lovelace saw Oslo on day {index}" for index in range(20)]
HMM = {"labels": ["PERSON", "LOC"]}


def test_training_unselected_text_is_excluded(server, build_pipeline, tmp_path):
    nlp = build_pipeline(sample=0.5)
    nlp.add_pipe("weak_majority", config=HMM)
    docs = list(nlp.pipe(TEXTS))
    assert 0 < len(server.texts) < len(TEXTS)
    assert {doc.text for doc in spacy_weak.training_docs(docs)} == set(server.texts)
    spacy_weak.write_docs(docs, tmp_path / "docs.spacy")
    examples = make_targets_reader(tmp_path / "docs.spacy")(nlp)
    assert {example.text for example in examples} == set(server.texts)


@pytest.mark.slow
def test_combine_dependent_sources_run_without_llm(weak, server, build_pipeline):
    weak("init .")
    Path("texts.txt").write_text("\n".join(TEXTS))
    nlp = build_pipeline()
    nlp.add_pipe("weak_doc_majority", config={"source": "llm"})
    gazetteer = nlp.add_pipe("weak_gazetteer", config={"exclude": ["llm"]})
    gazetteer.add_entries({"LOC": ["Bergen"]})
    nlp.add_pipe("weak_majority", config=HMM)
    nlp.to_disk("rules")
    weak("aggregate rules texts.txt labelled")
    settings = {"paths.train": "labelled", "paths.encoder": "", "training.max_steps": 1}
    train("configs/tagger.cfg", "training", overrides=settings)
    weak("combine rules training/model-best labelled pipeline")
    assert [span.text for span in spacy.load("pipeline")("Bergen").ents] == ["Bergen"]
    assert "Bergen" not in server.texts
