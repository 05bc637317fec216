"""Filters and search reach every match of a long document on the live page."""

import json

from playwright.sync_api import expect
from served import write_project

LONG_TEXT = f"Ada Quill is here . {'so it goes on . ' * 150}" * 7 + "The secret\nword is Lima ."


def test_read_on_keeps_filters_and_reaches_every_match(page, serve, tmp_path):
    write_project(tmp_path, **{"texts.jsonl": json.dumps({"text": LONG_TEXT})})
    page.goto(serve().url + "#documents?source=people")
    expect(page.locator("#count")).to_have_text("7 votes in 1 of 1 document")
    expect(page.locator(".bar.match:visible")).to_have_count(6)
    expect(page.locator(".excerpt")).to_contain_text("with 1 more match")
    page.locator(".expand").first.press("Enter")
    expect(page.locator(".excerpt > span:focus")).to_be_visible()
    page.click("text=Read on")
    expect(page.locator(".bar.match:visible")).to_have_count(1)
    assert page.input_value("[name=source]") == "people"
    page.click("text=Clear filters")
    page.fill("[name=search]", "secret word")
    expect(page.locator("mark")).to_have_text(["secret", "word"])
