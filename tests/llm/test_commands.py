import json
from pathlib import Path

import pytest
from llm.mock_server import HttpResponse, format_entities
from served import FILES, Served, write_project

pytestmark = pytest.mark.usefixtures("plain_tokenizer")

TEXTS = [f"Ada Lovelace saw Oslo on day {index}" for index in range(40)]
CONFIG = """
[nlp]
lang = "en"
pipeline = ["places", "llm", "weak_hmm"]
[components]
places = {"factory": "weak_gazetteer"}
weak_hmm = {"factory": "weak_hmm", "labels": ["PERSON", "LOC"]}
[components.llm]
%s
[initialize]
[initialize.components]
places = {"path": "places.txt", "label": "LOC"}
"""


@pytest.fixture
def project(weak, config):
    Path("texts.txt").write_text("\n".join([*TEXTS, TEXTS[0], "In New York", "In Bergen"]))
    Path("places.txt").write_text("Oslo\n")
    settings = {"factory": "weak_llm", **config, "max_calls": 100, "only": []}
    lines = [f"{name} = {json.dumps(value)}" for name, value in settings.items()]
    Path("rules.cfg").write_text(CONFIG % "\n".join(lines))


@pytest.mark.slow
def test_commands_after_rule_edit_send_no_request(server, weak, project):
    weak("annotate rules.cfg texts.txt votes")
    assert len(server.requests) == 42
    Path("places.txt").write_text("Oslo\nBergen\n")
    assert "places 42" in weak("annotate rules.cfg texts.txt votes")
    weak("aggregate rules.cfg votes labelled")
    weak("report rules.cfg texts.txt report.html")
    assert len(server.requests) == 42


@pytest.mark.slow
def test_workbench_after_rule_edit_sends_no_request(server, config, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    block = json.dumps({"factory": "weak_llm", **config, "label_map": {"PERSON": "PER"}})
    rules = FILES["labeller.cfg"].replace('"seconder", "weak_hmm"]', '"llm", "weak_hmm"]')
    rules = rules.replace("[components]\n", f"[components]\nllm = {block}\n")
    write_project(tmp_path, **{"labeller.cfg": rules})
    served = Served()
    try:
        before, calls = served.list_accepted_spans(), len(server.requests)
        served.call_rule_api("save_rule", "places", {"pattern": "Quito", "label": "LOC"})
        assert served.list_accepted_spans() != before
    finally:
        served.stop()
    assert len(server.requests) == calls == 7


@pytest.mark.slow
def test_estimate_reports_cost_without_requests(server, weak, project):
    assert "42 calls" in weak("estimate rules.cfg texts.txt")
    assert "too little" in weak("estimate rules.cfg texts.txt --set components.llm.max_calls=9")
    output = weak("estimate rules.cfg texts.txt --set components.llm.only=uncovered")
    assert "2 of 43 documents" in output and "To do: 2 calls" in output
    assert not server.requests
    server.respond = lambda *_: format_entities(("Atlantis", "LOC"))
    weak("annotate rules.cfg texts.txt votes --limit 5")
    output = weak("estimate rules.cfg texts.txt")
    assert "To do: 37 calls" in output and "95 calls" in output and "6 invented" in output


def test_annotate_invalid_key_stops_despite_skip_errors(server, weak, project):
    server.respond = lambda *_: HttpResponse(401)
    output = weak("annotate rules.cfg texts.txt votes --skip-errors", fails=True)
    assert output.count("refuses the key") == len(server.requests) == 1
    assert "skipped" not in output.lower()
