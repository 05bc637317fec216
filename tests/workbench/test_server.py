"""The server's responses and errors, and its reloading of the project's files."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from served import FILES, TEXTS, Client, read_records, write_project

from spacy_weak import read_docs
from spacy_weak.tokens.doc_utils import hash_text
from spacy_weak.tokens.votes import read_votes
from spacy_weak.workbench.server import preview

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("plain_tokenizer")]

QUITO = {"pattern": "Quito"}


def append_line(name, line):
    with open(name, "a", encoding="utf-8") as file:
        file.write(line + "\n")


def test_server_cross_origin_or_invalid_request_is_rejected(served):
    assert served.server.socket.getsockname()[0] == "127.0.0.1"
    assert served.request("GET", "/", headers={"Host": f"localhost:{served.port}"})[0] == 200
    assert served.request("GET", "/", headers={"Host": f"other.test:{served.port}"})[0] == 403
    change = json.dumps({"file": "places:places.txt", "old": None, "new": QUITO})
    for headers in (
        {"Host": "other.test", "Origin": "http://other.test"},
        {"Origin": "http://other.test"},
        {"Origin": f"http://127.0.0.1:{served.port + 1}"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "same-site"},
        {"Content-Type": "text/plain"},
    ):
        assert served.request("POST", "/api/save_rule", change, headers)[0] == 403
    assert served.request("GET", "/api/save_rule")[0] == 405
    assert served.request("GET", "/project.yml")[0] == 404
    for body in ("[", "[]", '{"file": 1}', change.replace("places.txt", "code.py")):
        assert served.request("POST", "/api/save_rule", body)[0] == 400
    assert {name: Path(name).read_text(encoding="utf-8") for name in FILES} == FILES
    same_origin = {"Origin": served.url.rstrip("/"), "Sec-Fetch-Site": "same-origin"}
    assert served.request("POST", "/api/save_rule", change, same_origin)[0] == 200


def test_server_after_edits_agrees_with_workflow(served, weak, nlp):
    """Deleting Paris frees a source that excludes it; `seconder` reads the list undeclared."""
    served.call_rule_api("save_rule", "places", old={"pattern": "Paris", "label": "LOC"})
    served.call_rule_api("save_rule", "places", QUITO)
    served.call_rule_api("save_rule", "corrections", {"pattern": "Lima", "label": "!LOC"})
    lake = '[{"LOWER": "lake"}, {"IS_TITLE": true}]'
    served.call_rule_api("save_rule", "patterns", {"pattern": lake, "label": "LOC"})
    spans = {
        "spans": [{"start": 0, "end": 2, "label": "PER"}],
        "annotated_range": {"start": 0, "end": 4},
        "version": "",
    }
    served.call_api("save_spans", key=hash_text(TEXTS[0]), split="train", **spans)
    labels, views = served.list_accepted_spans(), served.list_documents()
    assert labels[1:3] == [[(0, 2, "PER")], [(0, 1, "PER"), (3, 5, "LOC"), (6, 7, "LOC")]]

    weak("annotate labeller.cfg texts.jsonl corpus/annotated --code code.py")
    weak("aggregate labeller.cfg corpus/annotated out --code code.py --gold gold.jsonl")
    for doc, view in zip(read_docs("out", nlp), views, strict=True):
        votes = [[*x, name] for name in ("places", "seconder") for x in read_votes(doc, name)]
        assert sorted(
            [*x.values()] for x in view["votes"] if x["source"] in ("places", "seconder")
        ) == sorted(votes)
        scores = [x["score"] for x in view["candidates"] if x["status"] == "accepted"]
        assert scores == pytest.approx(doc.spans["weak_hmm"].attrs["scores"], abs=1e-3)


@pytest.mark.parametrize("refit_tokens", [0, 1_000])
def test_preview_rule_reports_changes_without_saving(served, monkeypatch, refit_tokens):
    monkeypatch.setattr(preview, "_MAX_REFIT_TOKENS", refit_tokens)
    before = served.list_accepted_spans()
    result = served.call_rule_api(
        "preview_rule", "places", QUITO, old={"pattern": "Lima", "label": "LOC"}
    )
    assert (result["is_done"], result["match_count"], result["doc_count"]) == (True, 2, 2)
    assert [[*change.values()] for change in result["changes"]] == [
        ["added", "Quito", None, "LOC", 2],
        ["removed", "Lima", "LOC", None, 1],
    ]
    expected = {"match_count": 1, "precision": 1, "recall": 1, "f1_before": 2 / 3, "f1_after": 1}
    assert result["scores"] == pytest.approx(expected)
    assert served.list_accepted_spans() == before
    assert Path("places.txt").read_text() == FILES["places.txt"]


def test_save_rule_invalid_or_slow_rule_raises(served):
    for source, pattern, message in [
        ("days", "(Mon", "no valid regex"),
        ("days", "(a|aa|a?)+(?<!b)$", "timed out"),
        ("days", "((a{999}){999}){999}", "repeats something"),
        ("patterns", '[{"TEXT": {"REGEX": "(a|aa|a?)+(?<!a)$"}}]', "timed out"),
        ("patterns", json.dumps([{"OP": "*"}] * 30), "too many ways"),
        ("patterns", '[{"COLOUR": 1}]', "not a valid pattern"),
        ("patterns", "lake", "Write JSON"),
        ("places", "Oslo", "already"),
        ("places", " ", "empty"),
    ]:
        with pytest.raises(ValueError, match=message):
            served.call_rule_api("save_rule", source, {"pattern": pattern, "label": "LOC"})
    with pytest.raises(ValueError, match="Did you mean 'LOC'"):
        served.call_rule_api("save_rule", "corrections", {"pattern": "Tana", "label": "LOCA"})
    assert {name: Path(name).read_text(encoding="utf-8") for name in FILES} == FILES


def test_watcher_external_edits_are_loaded_and_preserved(served):
    served.call_rule_api("preview_rule", "places", QUITO)
    served.apply_external_edit(lambda: Path("places.txt").write_text("# Mine\nTana\nOslo\n"))
    assert (4, 5, "LOC") in served.list_accepted_spans()[2]
    with pytest.raises(ValueError, match="has changed in places.txt"):
        served.call_rule_api("save_rule", "places", QUITO, old={"pattern": "Lima", "label": "LOC"})
    served.call_rule_api("save_rule", "places", QUITO)
    assert Path("places.txt").read_text() == "# Mine\nTana\nOslo\nQuito\n"

    assert (
        "no valid regex"
        in served.apply_external_edit(lambda: append_line("days.txt", "(("))["error"]
    )
    assert (4, 5, "LOC") in served.list_accepted_spans()[2]  # the last good labels stay
    assert not served.apply_external_edit(lambda: Path("days.txt").write_text("happened\n"))[
        "error"
    ]
    assert (1, 2, "DATE") in served.list_accepted_spans()[3]

    code = FILES["code.py"].replace('list(doc.spans["places"])', "[]")
    served.apply_external_edit(lambda: Path("code.py").write_text(code))
    assert not served.list_documents(facets={"vote": ["source:seconder"]})
    assert (
        "code.py fails to run"
        in served.apply_external_edit(lambda: append_line("code.py", "1 / 0"))["error"]
    )
    Path("own_helper.py").write_text("LABEL = 'PER'")
    code = "import own_helper\n" + code.replace("[]", "[(0, 1, own_helper.LABEL)]")
    served.apply_external_edit(lambda: Path("code.py").write_text(code))
    served.apply_external_edit(lambda: Path("own_helper.py").write_text("LABEL = 'LOC'"))
    assert {"start": 0, "end": 1, "label": "LOC", "source": "seconder"} in served.list_documents()[
        0
    ]["votes"]
    served.apply_external_edit(lambda: append_line("texts.jsonl", '{"text": "A needle."}'))
    assert len(served.list_documents("NEEDLE")) == 1
    served.apply_external_edit(
        lambda: append_line("dev.jsonl", '{"text": "Oslo won.", "spans": []}')
    )
    docs = served.list_documents(facets={"gold": ["spurious"]}, scope="gold")
    assert [doc["words"][0] for doc in docs] == ["Oslo "]


def test_watcher_invalid_project_loads_after_fix(serve, tmp_path):
    write_project(tmp_path, **{"days.txt": "(("})
    served = serve()
    assert "days.txt, line 1" in served.wait_until_idle()["error"]
    served.apply_external_edit(lambda: Path("days.txt").write_text("Friday"))
    assert (6, 7, "DATE") in served.list_accepted_spans()[0]


def test_list_documents_long_text_returns_matching_excerpt(serve, tmp_path):
    text = "Oslo is far . " * 500 + "The needle is in Lima . " + "Oslo is far . " * 500
    write_project(tmp_path, **{"texts.jsonl": json.dumps({"text": text})})
    (doc,) = serve().list_documents("the needle")
    assert "The needle" in "".join(doc["words"])
    assert len(doc["words"]) < 500
    assert [2004, 2005] in [[span["start"], span["end"]] for span in doc["candidates"]]


def test_serve_killed_process_keeps_saved_edits(tmp_path):
    write_project(tmp_path)
    command = [sys.executable, "-m", "spacy", "weak", "serve", "--port", "0"]
    command += ["--vars.gold", "other.jsonl"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as process:
        try:
            client = Client(re.search(r"http\S+", process.stdout.readline())[0])
            client.wait_until_idle()
            client.call_rule_api("save_rule", "places", QUITO)
            gold = {"spans": [], "annotated_range": {"start": 0, "end": 9}, "version": ""}
            client.call_api("save_spans", key=hash_text(TEXTS[3]), split="train", **gold)
        finally:
            process.kill()
    assert (tmp_path / "places.txt").read_text() == FILES["places.txt"] + "Quito\n"
    assert read_records(tmp_path / "other.jsonl") == [{"id": 3, "text": TEXTS[3], "spans": []}]
    assert {path.name for path in tmp_path.iterdir()} == {*FILES, "corpus", "other.jsonl"} | (
        {path.name for path in tmp_path.glob("__pycache__")}
    )


def test_serve_invalid_setup_prints_error(weak, served):
    assert "Give another as --port" in weak(f"serve --port {served.port}", fails=True)
    assert "no option --prot" in weak("serve --prot 1", fails=True)
    assert "The variable is 'txts'" in weak("serve --vars.txts x", fails=True)
    served.stop()
    Path("project.yml").write_text("commands: []")
    assert "runs `spacy weak aggregate`" in weak("serve", fails=True)
    Path("project.yml").unlink()
    assert "spacy weak init" in weak("serve", fails=True)
