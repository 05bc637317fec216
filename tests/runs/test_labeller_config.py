"""The short form of a labeller config."""

from pathlib import Path

import pytest
import spacy

from spacy_weak.errors import WeakError
from spacy_weak.ml.labeller_config import load_labeller_config
from spacy_weak.ml.spacy_models import load_pipeline

LABELLER = """
[paths]
base = null
words = "diseases.txt"

[nlp]
lang = "en"

[components]

[components.weak_majority]
factory = "weak_majority"
labels = ["DISEASE"]

[components.diseases]
factory = "weak_gazetteer"
path = ${paths.words}
label = "DISEASE"
weight = 5
"""


@pytest.fixture(autouse=True)
def project_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("diseases.txt").write_text("asthma\n")


def write_labeller(text=LABELLER):
    Path("labeller.cfg").write_text(text)
    return "labeller.cfg"


def test_load_pipeline_short_form_votes_and_reloads():
    load_pipeline(write_labeller()).to_disk("saved")
    nlp = spacy.load("saved")
    assert nlp.pipe_names == ["diseases", "weak_majority"]
    assert nlp.get_pipe_config("weak_majority")["weights"] == {"diseases": 5}
    doc = nlp("She has asthma.")
    assert [span.text for span in doc.spans["weak_majority"]] == ["asthma"]


def test_load_labeller_config_aggregator_with_reader_precedes_it():
    blocks = """
[components.repeats]
factory = "weak_doc_majority"
source = "weak_majority"
weight = 2

[components.weak_hmm]
factory = "weak_hmm"
"""
    config = load_labeller_config(write_labeller(LABELLER + blocks))
    assert config["nlp"]["pipeline"] == ["diseases", "weak_majority", "repeats", "weak_hmm"]
    assert config["components"]["weak_majority"]["weights"] == {"diseases": 5}
    assert config["components"]["weak_hmm"]["weights"] == {"diseases": 5, "repeats": 2}


def test_load_pipeline_base_model_components_come_first():
    base = spacy.blank("en")
    base.add_pipe("sentencizer")
    base.to_disk("base")
    expected = ["sentencizer", "diseases", "weak_majority"]
    assert load_pipeline(write_labeller(), overrides={"paths.base": "base"}).pipe_names == expected
    path = write_labeller(LABELLER.replace("base = null", 'base = "base"'))
    assert load_labeller_config(path, {"paths.base": "blank:en"})["nlp"]["pipeline"] == expected


def test_load_labeller_config_without_paths_ignores_base_override():
    path = write_labeller('[nlp]\nlang = "en"\npipeline = []')
    assert "paths" not in load_labeller_config(path, {"paths.base": "en_core_web_sm"})


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("weight = 5", 'weight = "high"', "`weight` must be >= 0; got 'high'"),
        ("labels = ", 'weights = {"diseases": 2}\nlabels = ', "has a `weight`, and is in"),
        (
            "weight = 5",
            '[initialize]\n[initialize.components]\ndiseases = {"label": "A"}',
            "`label` of 'diseases' is set in both",
        ),
        ("base = null", 'base = "xx_absent"', "spacy weak download xx_absent"),
    ],
)
def test_load_labeller_config_invalid_setting_raises(old, new, message):
    with pytest.raises(WeakError, match=message):
        load_labeller_config(write_labeller(LABELLER.replace(old, new)))


def test_load_pipeline_sourced_component_gets_base_norms(tmp_path):
    base = spacy.blank("en")
    base.vocab.lookups.add_table("lexeme_norm", {"Centre": "center"})
    base.add_pipe("sentencizer")
    base.to_disk(tmp_path / "base")
    config = (
        f'[nlp]\nlang = "en"\n[components]\n[components.sentencizer]\nsource = "{tmp_path}/base"'
    )
    (tmp_path / "sourced.cfg").write_text(config)
    load_pipeline(str(tmp_path / "sourced.cfg")).to_disk(tmp_path / "saved")
    for name in ("sourced.cfg", "saved"):
        doc = load_pipeline(str(tmp_path / name))("Centre")
        assert doc[0].norm_ == "center"
