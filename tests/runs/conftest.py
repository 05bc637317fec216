import json
from pathlib import Path

import pytest
import spacy
from spacy.util import Config

from spacy_weak import read_docs


@pytest.fixture(autouse=True)
def isolate_test_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SPACY_WEAK_CACHE", str(tmp_path / ".cache"))


@pytest.fixture
def write_config(weak):
    """Write rules.cfg, with these components in order."""

    def write_file(initialize=None, **components):
        nlp = {"lang": "en", "pipeline": list(components)}
        sections = {"components": components, "initialize": {"components": initialize or {}}}
        Config({"nlp": nlp, **sections}).to_disk("rules.cfg")

    return write_file


@pytest.fixture
def write_jsonl(weak):
    """Write texts or records to a file."""

    def write_file(name, *records):
        records = ({"text": x} if isinstance(x, str) else x for x in records)
        Path(name).write_text("\n".join(map(json.dumps, records)))

    return write_file


@pytest.fixture
def load_docs():
    return lambda path="out": list(read_docs(path, spacy.blank("en")))
