"""The live page in Chromium."""

import csv
import json
from pathlib import Path

import pytest
import spacy
from playwright.sync_api import expect
from served import FILES, SCRIPT, TEXTS, read_records, write_project

from spacy_weak.tokens.doc_utils import hash_text

pytestmark = pytest.mark.usefixtures("plain_tokenizer")


def press_keys(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def select_words(page, first, last):
    """Drag the mouse over them."""
    start, end = first.bounding_box(), last.bounding_box()
    page.mouse.move(start["x"] + 1, start["y"] + start["height"] / 2)
    page.mouse.down()
    page.mouse.move(end["x"] + end["width"] - 6, end["y"] + end["height"] / 2, steps=4)
    page.mouse.up()


def test_rules_view_edit_updates_preview_and_score(served, page):
    page.goto(served.url)
    expect(page.locator("#status")).to_contain_text("F1 66.7")
    page.click(".heat tr:has-text('LOC') a")
    expect(page.locator(".reference")).to_have_text("≠ gold: LOC")
    select_words(page, *[page.locator(".word:has-text('Quito')")] * 2)
    page.click("#selection >> text=Add to a list")
    expect(page.locator("#preview .metric b")).to_have_text(
        ["2", "+2 −0 ~0", "100.0%", "66.7 → 100.0"]
    )
    page.reload()
    expect(page.locator("[name=pattern]")).to_be_focused()
    press_keys(page, "Enter")
    expect(page.locator("#status")).to_contain_text("F1 100.0")
    assert Path("places.txt").read_text() == FILES["places.txt"] + "Quito\n"
    page.click("#toast >> text=Undo")
    expect(page.locator("#status")).to_contain_text("F1 66.7")

    page.click("[data-tab=documents]")
    expect(page.locator("#list")).to_contain_text(SCRIPT)
    page.click(".stack:has-text('Paris') .result")
    page.click("#explanation >> text=Veto")
    expect(page.locator(".changes")).to_contain_text("ParisLOC → none")
    press_keys(page, "Enter")
    expect(page.locator(".rules tr").first).to_contain_text("Paris!LOC")

    page.click(".files >> text=days")
    page.fill("[name=pattern]", "(a|aa|a?)+(?<!b)$")
    expect(page.locator("#error")).to_contain_text("timed out")
    page.fill("[name=pattern]", "<script>.*</script>")
    expect(page.locator(".matches b")).to_have_text(SCRIPT)
    Path("days.txt").write_text("edited outside\n")
    expect(page.locator(".rules")).to_contain_text("edited outside")
    assert page.input_value("[name=pattern]") == "<script>.*</script>"


def test_span_editor_keyboard_and_mouse_save_gold(served, page):
    def read_saved_spans():
        return [(span["text"], span["label"]) for span in read_records("gold.jsonl")[0]["spans"]]

    page.goto(f"{served.url}#label?doc={hash_text(TEXTS[1])}")
    expect(page.locator(".entity.proposed")).to_have_count(2)
    press_keys(page, "ArrowDown", "Shift+ArrowRight", "3", "ArrowDown", "Delete")
    expect(page.locator(".entity")).to_have_text(["Paris Hilton PER×"])
    assert read_saved_spans() == [("Paris Hilton", "PER")]
    assert read_records("gold.jsonl")[0]["incorrect_spans"][0]["text"] == "Lima"
    press_keys(page, "u", "Enter")
    expect(page.locator(".canvas")).not_to_contain_text("Paris")
    expect(page.locator("#save-status")).to_be_empty()
    assert read_saved_spans() == [("Paris Hilton", "PER"), ("Lima", "LOC")]
    assert "uncertain" not in read_records("gold.jsonl")[0]

    page.go_back()
    expect(page.locator(".state")).to_have_text("Saved as gold to learn from")
    select_words(page, page.locator(".word >> nth=2"), page.locator(".word >> nth=3"))
    page.click(".choice:has-text('DATE')")
    expect(page.locator(".entity")).to_have_count(3)
    page.click("[aria-label^='Delete PER']")
    expect(page.locator(".entity")).to_have_count(2)
    assert read_saved_spans() == [("lives in", "DATE"), ("Lima", "LOC")]

    page.click("text=To measure with")
    expect(page.locator(".state")).to_have_text("The model's guess")
    page.click("text=Accept")
    expect(page.locator(".switch b")).to_have_text(["1", "2"])
    page.set_viewport_size({"width": 400, "height": 700})
    for view in ("rules", "label", "more"):
        page.click(f"[data-tab={view}]")
        page.wait_for_selector(".rules, .canvas, .pair")
        assert page.evaluate("document.documentElement.scrollWidth") <= 400


def test_suggestions_view_accepts_rejects_and_compares_end_model(serve, page, tmp_path):
    towns = ["Oslo", "Lima", "Paris"] * 5 + ["Zorp", "Quux"] * 4
    lines = (json.dumps({"text": f"we flew {i} to {x} again"}) for i, x in enumerate(towns))
    write_project(tmp_path, **{"texts.jsonl": "\n".join(lines)})
    model = spacy.blank("en")
    known = [{"label": "LOC", "pattern": town} for town in ("Oslo", "Lima", "Paris", "Quux")]
    model.add_pipe("entity_ruler").add_patterns(known)
    (tmp_path / "training").mkdir()
    model.to_disk(tmp_path / "training/model-best")
    page.goto(f"{serve().url}#more")
    page.click("tr:has-text('Quux') >> text=Reject")
    page.click("tr:has-text('Zorp') >> text=Accept")
    expect(page.locator("text=Read 4 texts with no vote")).to_be_visible()
    assert Path("places.txt").read_text() == FILES["places.txt"] + "Zorp\n"
    page.reload()
    expect(page.locator("text=1 rejected")).to_be_visible()
    expect(page.locator("td:has-text('Quux')")).to_have_count(0)
    page.click("text=Compare with the trained model")
    page.click("text=Read the disagreements (23 documents compared)")
    expect(page.locator(".reference")).to_have_text(["≠ trained: none", "≠ trained: LOC"] * 4)


@pytest.mark.network
def test_rules_view_etf_pattern_is_previewed_and_saved(weak, serve, page):
    weak("init .")
    served = serve()
    for main in (  # "|(?!)" changes nothing, except that every document must be searched
        "<PERSON>(?P<PERSON>.*?)</PERSON>",
        "<pobj_in>(?P<LOC>.*?(?:OSLO|leeds).*?)</pobj_in>",
    ):
        match_count = served.call_rule_api("preview_rule", "speakers", {"pattern": main})[
            "match_count"
        ]
        assert (
            match_count
            == served.call_rule_api("preview_rule", "speakers", {"pattern": f"{main}|(?!)"})[
                "match_count"
            ]
            > 0
        )
    page.goto(f"{served.url}#rules")
    page.click(".files >> text=speakers")
    page.fill("[name=sentence]", "Ada Quill joined the firm.")
    expect(page.locator("#etf")).to_contain_text("<nsubj_joined>")
    page.fill("[name=outer]", "<nsubj_joined>(?P<select>.*?)</nsubj_joined>")
    page.fill("[name=pattern]", "<PERSON>(?P<PERSN>.*?)</PERSON>")
    expect(page.locator("#error")).to_contain_text("Did you mean 'PERSON'")
    page.fill("[name=pattern]", "<PERSON>(?P<PERSON>.*?)</PERSON>")
    expect(page.locator(".matches b").first).to_have_text("Imran Qureshi")
    press_keys(page, "Enter")
    expect(page.locator(".rules tr")).to_have_count(2)
    page.goto(f"{page.url.partition('#')[0]}#documents?source=speakers&search=imran+qureshi+joined")
    expect(page.locator(".bar.match")).to_have_text("PERSON · speakers")


def test_class_editor_keys_and_csv_save_gold(weak, serve, page):
    weak("init . --task classifier")
    page.goto(f"{serve().url}#rules")
    page.fill("[name=pattern]", "shipment")
    page.select_option("[name=label]", "DELIVERY")
    expect(page.locator(".changes")).to_contain_text("none → DELIVERY")
    page.click("button:text-is('Save')")
    expect(page.locator(".rules tr").first).to_contain_text("shipmentDELIVERY")

    page.click("[data-tab=label]")
    first = page.inner_text(".canvas")
    press_keys(page, "2", "s", "3", "1", "u")
    with page.expect_download() as download:
        page.click("text=Download CSV")
    table = Path(download.value.path()).read_text(encoding="utf-8-sig")
    expect(page.locator(".switch b").first).to_have_text("2")
    gold = read_records("assets/gold.jsonl")
    assert [record["label"] for record in gold] == ["BILLING", "DELIVERY"]
    assert gold[0]["text"] == first
    Path("mine.csv").write_text(table.replace(f'{first}","BILLING', f'{first}","ACCOUNT'))
    page.set_input_files("[type=file]", "mine.csv")
    expect(page.locator("#toast")).to_contain_text("saved the 1 that changed")
    assert read_records("assets/gold.jsonl")[0]["label"] == "ACCOUNT"


@pytest.fixture
def pending_save(weak, serve, page):
    """Press two class keys, and return the first one's request, which is held until continued."""
    weak("init . --task classifier")
    page.goto(f"{serve().url}#label")
    page.wait_for_selector(".canvas")
    routes = []
    page.route("**/api/save_classes", lambda route: routes.append(route), times=1)
    press_keys(page, "2", "3")
    while not routes:
        wait_for_round_trip(page)
    return routes[0]


def wait_for_round_trip(page):
    """Wait for a response, so that the page has sent every request that it has not queued."""
    page.evaluate(
        "fetch('/api/get_status', {method: 'POST', headers: {'Content-Type': 'application/json'}, "
        "body: '{}'}).then(() => null)"
    )


def test_csv_download_during_pending_saves_includes_them(page, pending_save):
    with page.expect_download() as download:
        page.click("text=Download CSV")
        wait_for_round_trip(page)
        pending_save.continue_()
    with open(download.value.path(), encoding="utf-8-sig", newline="") as file:
        labels = [row["label"] for row in csv.DictReader(file) if row["label"]]
    assert sorted(labels) == ["BILLING", "DELIVERY"]


def test_csv_import_during_pending_saves_is_applied_after_them(page, pending_save):
    Path("labels.csv").write_text("text,label\nHello there,ACCOUNT\n")
    page.set_input_files("[type=file]", "labels.csv")
    wait_for_round_trip(page)
    pending_save.continue_()
    expect(page.locator(".switch b").first).to_have_text("3")
    labels = [record["label"] for record in read_records("assets/gold.jsonl")]
    assert labels == ["BILLING", "DELIVERY", "ACCOUNT"]


def test_split_switch_during_pending_saves_keeps_their_split(page, pending_save):
    dev_records = read_records("assets/dev.jsonl")
    page.click("text=To measure with")
    pending_save.continue_()
    expect(page.locator(".switch [aria-current]")).to_contain_text("To measure with")
    labels = [record["label"] for record in read_records("assets/gold.jsonl")]
    assert labels == ["BILLING", "DELIVERY"]
    assert read_records("assets/dev.jsonl") == dev_records
    assert "purpose=measure" in page.url
