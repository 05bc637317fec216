"""The Set-up view in Chromium, from a project that has only texts and labels."""

from pathlib import Path

import pytest
import spacy
from playwright.sync_api import expect
from served import FILES, read_records, write_project

from spacy_weak.workbench.server import setup_api

pytestmark = pytest.mark.usefixtures("plain_tokenizer")


@pytest.mark.parametrize("task", ["tagger", "classifier"])
def test_setup_page_from_empty_project_gives_source_rule_and_gold(serve, page, weak, task):
    Path("texts.jsonl").write_text(FILES["texts.jsonl"], encoding="utf-8")
    weak(f"init . --task {task} --labels LOC,PER --texts texts.jsonl")
    served = serve()
    page.goto(served.url)
    for view in ("overview", "sources", "documents", "rules", "more"):
        page.click(f"[data-tab={view}]")
        expect(page.locator("main .notice a[href='#setup']")).to_be_visible()

    page.click("[data-tab=label]")
    page.wait_for_selector(".canvas")
    for key in ("ArrowRight", "1", "Enter") if task == "tagger" else ("1",):
        page.keyboard.press(key)
    expect(page.locator(".switch b").first).to_have_text("1")

    page.click("[data-tab=setup]")
    page.select_option("[name=rule_type]", "etf")
    expect(page.locator("form .notice button")).to_have_text("Use en_core_web_sm")
    page.select_option("[name=rule_type]", "words")
    page.select_option("[name=source_label]", "LOC")
    page.fill("[name=source_name]", "places")
    page.keyboard.press("Enter")
    expect(page.get_by_text("Add its first rule")).to_be_focused()
    page.keyboard.press("Enter")
    page.fill("[name=pattern]", "Quito")
    expect(page.locator(".matches li")).to_have_count(2)
    page.keyboard.press("Enter")
    expect(page.locator("table.rules")).to_contain_text("Quito")

    page.click("[data-tab=setup]")
    page.get_by_label("Remove the label LOC").click()
    expect(page.locator("#failures")).to_contain_text("1 in assets/gold.jsonl, 1 in assets/rules")
    page.get_by_text("Dismiss").click()
    page.get_by_label("Rename LOC").click()
    page.keyboard.type("CITY\n")
    expect(page.get_by_label("Rename CITY")).to_be_focused()
    assert "CITY" in str(read_records("assets/gold.jsonl"))
    assert [x[2] for doc in served.list_accepted_spans() for x in doc] == ["CITY", "CITY"]
    page.keyboard.press("Control+z")
    expect(page.get_by_label("Rename LOC")).to_be_visible()

    page.get_by_label("Weight of places").fill("5")
    page.keyboard.press("Enter")
    expect(page.locator("#toast")).to_contain_text("places is now 5")
    assert 'label = "LOC"\nweight = 5\n' in Path("configs/labeller.cfg").read_text("utf-8")
    expect(page.locator("#failures > *, #toast.failure")).to_have_count(0)


def test_setup_page_base_model_button_enables_etf_sources_and_undo_restores_config(
    serve, page, weak, monkeypatch
):
    nlp = spacy.blank("en")
    nlp.add_pipe("parser").add_label("dep")
    nlp.initialize()
    nlp.to_disk("parser")
    monkeypatch.setitem(setup_api._BASE_MODELS, "en", "./parser")
    Path("texts.jsonl").write_text(FILES["texts.jsonl"], encoding="utf-8")
    weak("init . --labels LOC,PER --texts texts.jsonl")
    original = (config := Path("configs/labeller.cfg")).read_text("utf-8")
    page.goto(f"{serve().url}#setup")
    page.select_option("[name=rule_type]", "etf")
    page.get_by_text("Use ./parser").click()
    expect(page.get_by_text("Add source")).to_be_enabled()
    assert config.read_text("utf-8") == original.replace("base = null", 'base = "./parser"')
    page.click("#toast >> text=Undo")
    expect(page.get_by_text("Add source")).to_be_disabled()
    assert config.read_text("utf-8") == original


def test_repair_form_with_invalid_rules_at_startup_loads_project(serve, page, tmp_path):
    write_project(tmp_path, **{"days.txt": "# Days\n(oops\n\\w+day\n", "patterns.jsonl": "{\n"})
    served = serve()
    page.goto(served.url)
    page.get_by_label("days.txt, line 2").fill("(oops)")
    with pytest.raises(ValueError, match="has changed"):
        served.call_api("repair_rule", rule={"path": "code.py", "line": 1, "text": ""}, text="x")
    page.get_by_role("button", name="Save").click()
    page.get_by_label("patterns.jsonl, line 1").fill("")
    page.get_by_role("button", name="Save").click()
    expect(page.locator("[data-tab=rules]")).to_be_visible()
    assert Path("days.txt").read_text() == "# Days\n(oops)\n\\w+day\n"
    assert Path("patterns.jsonl").read_text() == ""
    page.click("#toast >> text=Undo")
    expect(page.locator("#notices")).to_contain_text("patterns.jsonl, line 1")
