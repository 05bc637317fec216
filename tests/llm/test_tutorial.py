"""The tutorial's configs through to `training/pipeline`, with a mock server."""

import json
import re
from pathlib import Path

import pytest
import spacy
from spacy.cli.train import train

PAGE = Path(__file__).parents[2] / "docs" / "usage" / "language-models.md"
CONFIGS = re.findall(r"^```ini\n(.*?)^```", PAGE.read_text(encoding="utf-8"), re.M | re.S)
KEYWORDS = {"BILLING": "charge|invoice|refund|pay", "DELIVERY": "parcel|deliver|courier|order"}


def classify_by_keyword(text, request):
    label = next(
        (label for label, pattern in KEYWORDS.items() if re.search(pattern, text)), "ACCOUNT"
    )
    return json.dumps({"labels": [label]})


@pytest.mark.parametrize("config", CONFIGS, ids=["alone", "with rules"])
@pytest.mark.slow
def test_tutorial_config_gives_pipeline_without_requests(weak, server, config):
    weak("init . --task classifier")
    config, addresses = re.subn(r'base_url = ".*"', f'base_url = "{server.url}"', config)
    assert addresses == 1
    Path("configs/labeller.cfg").write_text(config)
    server.respond = classify_by_keyword

    estimate = weak("estimate configs/labeller.cfg assets/texts.jsonl")
    weak("aggregate configs/labeller.cfg assets/texts.jsonl labelled --save labeller")
    assert f"To do: {len(server.requests)} calls" in estimate
    server.requests.clear()

    settings = {"paths.train": "labelled", "paths.encoder": "", "training.max_steps": 20}
    train("configs/classifier.cfg", "training", overrides=settings)
    weak("combine labeller training/model-best labelled training/pipeline")
    text = "Nobody has told me anything."  # no rule matches it
    end_model_doc, pipeline_doc = (
        spacy.load(f"training/{name}")(text) for name in ("model-best", "pipeline")
    )
    assert pipeline_doc.cats == pytest.approx(
        end_model_doc.cats, abs=0.1 if "keywords" in config else 1e-3
    )
    assert not server.requests

    weak("combine labeller training/model-best labelled calling --keep-remote")
    spacy.load("calling")(text)
    assert server.texts == [text]
