"""Editing rules in Chromium: what is saved, what Undo restores, and agreement with the workflow."""

import json
import zlib
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect
from served import FILES, write_project

from spacy_weak.ml.embeddings import Embeddings

pytestmark = pytest.mark.usefixtures("plain_tokenizer")

ETF = """# Travel
[[patterns]]
id = 1
main = 'to (?P<LOC>\\w+)'  # why
on = "plain"
scope = "document"
case_sensitive = true
examples = ["We flew to [Rome](LOC)"]
counter_examples = ["We flew home"]
"""


def read_file(name):
    return Path(name).read_text(encoding="utf-8")


def make_labeller(**blocks):
    """Return a labeller for LOC and PER in the short form, with these sources."""
    lines = ["[nlp]", 'lang = "en"', "[components]"]
    for name, block in (
        blocks | {"hmm": {"factory": "weak_hmm", "labels": ["LOC", "PER"]}}
    ).items():
        lines += [f"[components.{name}]", *(f"{k} = {json.dumps(v)}" for k, v in block.items())]
    return "\n".join(lines) + "\n"


def submit_rule(page, pattern):
    page.fill("[name=pattern]", pattern)
    page.keyboard.press("Enter")


def expect_toast(page, text):
    expect(page.locator("#toast")).to_contain_text(text)


def test_rule_form_consecutive_entries_are_saved_as_shown(served, page):
    page.goto(f"{served.url}#rules?file=corrections:corrections.csv")
    page.select_option("[name=label]", "PER")
    routes = []
    page.route("**/api/save_rule", lambda route: routes.append(route), times=1)
    submit_rule(page, "Lambert")
    page.keyboard.type("Tanaka")
    expect(page.locator("#save-status")).to_have_text("Saving …")
    while not routes:
        page.wait_for_timeout(10)
    routes[0].continue_()
    expect_toast(page, "Added “Lambert” to corrections as PER.")
    expect(page.locator(".rules tr")).to_have_count(2)
    page.keyboard.press("Enter")
    submit_rule(page, "=1+1")
    expect(page.locator(".rules tr").first).to_contain_text("=1+1PER")
    saved = FILES["corrections.csv"] + "Lambert,PER\nTanaka,PER\n'=1+1,PER\n"
    assert read_file("corrections.csv") == saved

    submit_rule(page, "Tanaka")
    expect(page.locator("#failures")).to_contain_text("Not saved: Add “Tanaka”")
    expect(page.locator("[name=pattern]")).to_have_value("Tanaka")

    page.locator(".rules >> text=Delete").first.click()
    expect(page.locator(".rules tr")).to_have_count(3)
    page.mouse.down(click_count=2)  # the second click of a double click, on the next rule
    page.mouse.up(click_count=2)
    page.click("#toast >> text=Undo")
    expect_toast(page, "Undone: Delete “=1+1”")
    assert read_file("corrections.csv") == saved


def test_rule_form_errors_agree_with_workflow(served, page, weak):
    page.goto(f"{served.url}#rules?file=patterns:patterns.jsonl")
    error = page.locator("#error")
    page.fill("[name=pattern]", '[{"_":{"foo":1}}]')
    expect(error).to_contain_text("unregistered extension attribute 'foo'")

    page.click(".files >> text=days")
    page.fill("[name=pattern]", r"\d\d)")
    expect(error).to_contain_text(
        r"'\d\d)' is no valid regex: unbalanced parenthesis at position 4"
    )
    page.route("**/api/preview_rule", lambda route: route.abort(), times=1)
    page.fill("[name=pattern]", "Fri ")
    expect(error).to_contain_text("does not respond")
    page.click("button:text-is('Save')")
    expect_toast(page, "Added “Fri[ ]” to days")

    Path("days.txt").write_text("(oops\n[oops\n")
    expect(page.locator("#notices")).to_contain_text("days.txt, line 1")
    page.click("tr:has-text('(oops') >> text=Edit")
    submit_rule(page, "Friday")
    expect(page.locator("#notices")).to_contain_text("days.txt, line 2")
    page.click("tr:has-text('[oops') >> text=Delete")
    expect(page.locator("#notices")).to_be_empty()
    assert read_file("days.txt") == "Friday\n"

    Path("dev.jsonl").write_text("")
    Path("corrections.csv").write_text("text,label\nZorp,O\n")
    for old, new, message in [
        ('"corrections", "seconder"', '"seconder"', "names the source 'corrections'"),
        ('"DATE", "LOC", "PER"', '"DISEASE"', "No vote has any of the labels"),
    ]:
        Path("labeller.cfg").write_text(FILES["labeller.cfg"].replace(old, new))
        expect(page.locator("#notices")).to_contain_text(message)
        expect(page.locator("#status")).not_to_contain_text("Up to date")
        assert message in weak("aggregate labeller.cfg texts.jsonl out --code code.py", fails=True)
    page.click(".files >> text=places")
    page.fill("[name=pattern]", "Quito")
    expect(page.locator("[name=label] :checked")).to_have_text("LOC (not in the label set)")
    expect(error).to_contain_text("Change the `label` of 'places'")
    page.select_option("[name=label]", "DISEASE")
    page.click("button:text-is('Save')")
    expect_toast(page, "Added “Quito” to corrections as DISEASE.")
    expect(page.locator("#notices")).to_be_empty()


def test_etf_pattern_examples_are_edited_and_restored(serve, page, tmp_path):
    labeller = make_labeller(travel={"factory": "weak_etf_matcher", "path": "travel.toml"})
    write_project(tmp_path, **{"labeller.cfg": labeller, "travel.toml": ETF})
    page.goto(f"{serve().url}#rules")
    expect(page.locator(".rules")).to_contain_text("Counter-example: We flew home")
    page.click(".rules >> text=Delete")
    expect(page.locator("text=No rules yet.")).to_be_visible()
    page.click("#toast >> text=Undo")
    page.click(".rules >> text=Edit")
    assert read_file("travel.toml") == ETF

    expect(page.locator(".example-checks")).to_contain_text("2 of 2")
    page.fill("[name=pattern]", r"in (?P<LOC>\w+)")
    expect(page.locator(".example-checks")).to_contain_text("expected LOC 'Rome', found nothing")
    page.fill("[name=examples]", "We live in [Rome](LOC)")
    expect(page.locator(".example-checks")).to_contain_text("2 of 2")
    page.click("button:text-is('Save')")
    expect_toast(page, "Saved")
    expected = ETF.replace("'to ", "'in ").replace("flew to", "live in")
    assert read_file("travel.toml") == expected


def test_example_source_missing_file_gets_first_rule(serve, page, tmp_path, monkeypatch):
    def embed_texts(self, texts):
        """Give all cities one vector, and any other text a random one."""
        keys = ["city" if x[0] in ("Oslo", "Lima", "Rome") and len(x) == 1 else x for x in texts]
        seeds = [zlib.crc32(str(key).encode()) for key in keys]
        vectors = np.array([np.random.default_rng(seed).normal(size=256) for seed in seeds])
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)

    monkeypatch.setattr(Embeddings, "embed_texts", embed_texts)
    monkeypatch.setattr(Embeddings, "get_fingerprint", lambda self: "test")
    block = {"factory": "weak_similar_phrases", "path": "new/cities.csv"}
    write_project(tmp_path, **{"labeller.cfg": make_labeller(cities=block)})
    served = serve()
    with pytest.raises(ValueError, match="must be a missing rule file"):
        served.call_api("create_rule_file", path="code.py")
    page.goto(f"{served.url}#rules")
    page.click("button:text-is('Create it')")
    page.fill("[name=pattern]", "Rome")
    expect(page.locator(".matches b")).to_have_text(["Oslo", "Lima", "Oslo"])
    page.keyboard.press("Enter")
    expect(page.locator(".rules tr")).to_contain_text(["RomeLOC"])
    assert read_file("new/cities.csv") == "text,label\nRome,LOC\n"
    assert served.list_accepted_spans()[0] == [(4, 5, "LOC")]
    page.click(".rules >> text=Delete")
    expect_toast(page, "Deleted")
    assert not any(served.list_accepted_spans()) and not served.wait_until_idle()["error"]


def test_suggestion_accept_saves_offered_row(serve, page, tmp_path):
    labeller = make_labeller(
        sure={"factory": "weak_gazetteer", "path": "corrections.csv", "weight": 5},
        places={"factory": "weak_gazetteer", "path": "places.txt", "label": "LOC"},
    )
    write_project(tmp_path, **{"labeller.cfg": labeller})
    rows = [("Quito", "LOC"), ("Tana", "LOC"), ("Ada", "PER")]

    def suggest_phrases(route):
        route.fulfill(json=[{"text": x, "label": y, "count": 9, "example": ""} for x, y in rows])

    page.route("**/api/suggest_phrases", suggest_phrases)
    page.goto(f"{serve().url}#more")
    expect(page.locator("tr:has-text('Quito')")).to_contain_text("LOC2to places")
    expect(page.locator("tr:has-text('Ada')")).not_to_contain_text("Accept")
    rows[:] = [("Ada", "LOC"), ("Tana", "PER"), ("Quito", "LOC")]  # as after a refit
    page.click("tr:has-text('Quito') >> text=Accept")
    expect(page.locator("tbody tr")).to_contain_text(["TanaLOC1", "AdaPER"])
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)
    page.click("#toast >> text=Undo")
    expect(page.locator("tbody tr")).to_have_count(3)
    assert read_file("places.txt") == FILES["places.txt"]
    page.click("tr:has-text('Tana') >> text=Accept")
    expect_toast(page, "Added “Tana” to places as LOC.")
    assert read_file("places.txt") == FILES["places.txt"] + "Tana\n"
