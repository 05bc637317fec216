import pytest
from llm.mock_server import MockServer

from spacy_weak.llm import dispatch


@pytest.fixture(autouse=True)
def isolate_environment(monkeypatch):
    monkeypatch.setattr(dispatch, "INITIAL_BACKOFF_SECONDS", 0.002)
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)


@pytest.fixture
def server():
    with MockServer() as server:
        yield server


@pytest.fixture
def config(server, tmp_path):
    labels = {"PERSON": "a person's name", "LOC": "a place"}
    return {
        "labels": labels,
        "model": "m",
        "base_url": server.url,
        "cache": str(tmp_path / "cache"),
    }


@pytest.fixture
def build_pipeline(config, make_blank_pipeline):
    """Return a function that builds a pipeline with one language model, named "llm"."""

    def build(nlp=None, name="llm", **settings):
        nlp = nlp or make_blank_pipeline()
        nlp.add_pipe("weak_llm", name, config=config | settings)
        return nlp

    return build
