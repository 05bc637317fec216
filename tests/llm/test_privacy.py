"""Credentials reach only their own server, and offline mode reaches every worker."""

import json
from pathlib import Path

import httpx2
import pytest
import spacy
import srsly
from llm.mock_server import format_entities, make_completion

from spacy_weak.errors import WeakError
from spacy_weak.runs.workers import Workers

KEY = "sk-test-0123456789"


@pytest.fixture
def openai_environment(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "private-key")
    monkeypatch.setenv("OPENAI_ORG_ID", "private-org")
    monkeypatch.setenv("OPENAI_PROJECT_ID", "private-project")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Team: private-team\nauthorization: private")
    monkeypatch.setenv("OTHER_API_KEY", KEY)


@pytest.fixture
def intercepted_requests(monkeypatch):
    """Replace the HTTP transport, so that no connection is made."""
    requests = []

    def handle_request(transport, request):
        requests.append(request)
        return httpx2.Response(200, json=make_completion(format_entities()).body)

    monkeypatch.setattr(httpx2.HTTPTransport, "handle_request", handle_request)
    return requests


@pytest.mark.parametrize(
    ("key_variable", "expected"), [({}, None), ({"key_variable": "OTHER_API_KEY"}, f"Bearer {KEY}")]
)
def test_headers_other_server_have_no_openai_variables(
    server, build_pipeline, openai_environment, key_variable, expected
):
    build_pipeline(**key_variable)("Oslo")
    assert server.keys == [expected]
    assert "private" not in str(server.headers[0])


@pytest.mark.parametrize("host", ["api.openai.com", "eu.api.openai.com"])
def test_headers_openai_server_have_openai_variables(
    build_pipeline, openai_environment, intercepted_requests, host
):
    build_pipeline(base_url=f"https://{host}/v1")("Oslo")
    names = "Authorization", "OpenAI-Organization", "OpenAI-Project", "X-Team"
    values = [intercepted_requests[0].headers[name] for name in names]
    assert values == [
        "Bearer private-key",
        "private-org",
        "private-project",
        "private-team",
    ]


@pytest.mark.parametrize("url", ["http://api.openai.com/v1", "https://api.openai.com.invalid/v1"])
def test_headers_similar_url_have_no_openai_variables(
    build_pipeline, openai_environment, intercepted_requests, url
):
    build_pipeline(base_url=url)("Oslo")
    assert "private" not in str(list(intercepted_requests[0].headers.values()))


def test_key_default_saved_in_format_1_is_not_sent(
    server, build_pipeline, openai_environment, tmp_path
):
    build_pipeline(key_variable="OPENAI_API_KEY").to_disk(tmp_path / "old")
    data = {"template": None, "examples": [], "home": None}
    srsly.write_msgpack(tmp_path / "old/llm/data.msgpack", {"version": 1, "data": data})
    spacy.load(tmp_path / "old").to_disk(tmp_path / "resaved")
    spacy.load(tmp_path / "old")("Oslo")
    spacy.load(tmp_path / "resaved")("Bergen")
    assert server.keys == [None, None]


@pytest.mark.parametrize(
    "settings",
    [
        {"extra_headers": {"X-Custom": "0123456789"}},
        {"extra_query": {"code": "0123456789"}},
        {"extra_body": {"apiKey": "0123456789"}},
        {"data_sources": [{"authentication": {"key": "0123456789"}}]},
        {"Authorization": "0123456789"},
        {"user": KEY},
    ],
)
def test_settings_with_credential_raise(build_pipeline, settings):
    with pytest.raises(WeakError, match="`key_variable`") as raised:
        build_pipeline(settings=settings)
    assert "0123456789" not in str(raised.value)


def test_settings_schema_property_named_like_credential_is_sent(server, build_pipeline):
    settings = {"guided_json": {"properties": {"password": {"type": "string"}}}, "eos_token": "x"}
    build_pipeline(settings=settings)("Oslo")
    assert server.requests[0].items() >= settings.items()


@pytest.fixture
def annotate_command(weak, config):
    Path("texts.txt").write_text("Oslo\n")
    component = json.dumps({"factory": "weak_llm", **config})
    Path("llm.cfg").write_text(f'[nlp]\nlang="xx"\npipeline=["llm"]\n[components]\nllm={component}')
    return "annotate llm.cfg texts.txt votes"


@pytest.mark.slow
def test_offline_variable_with_scheduler_sends_nothing(server, weak, annotate_command, monkeypatch):
    from distributed import LocalCluster

    options = {"n_workers": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(**options) as cluster:
        command = f"{annotate_command} --scheduler {cluster.scheduler_address}"
        monkeypatch.setenv("SPACY_WEAK_OFFLINE", "1")
        weak(command)
        assert not server.requests
        monkeypatch.delenv("SPACY_WEAK_OFFLINE")
        weak(command)
        assert server.texts == ["Oslo"]


@pytest.mark.slow
def test_offline_variable_with_processes_sends_nothing(server, weak, annotate_command, monkeypatch):
    assert list(Workers(2).map(abs, [-1])) == [1]  # starts the fork server without the variable
    monkeypatch.setenv("SPACY_WEAK_OFFLINE", "1")
    weak(f"{annotate_command} --n-process 2")
    assert not server.requests
