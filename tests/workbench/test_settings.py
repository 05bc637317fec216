"""Every view of the live page, with each kind of aggregator."""

import json

import pytest
from playwright.sync_api import expect
from served import FILES, read_records, write_project

pytestmark = pytest.mark.usefixtures("plain_tokenizer")

CLASSES = 'factory = "weak_naive_bayes"\n'


@pytest.mark.parametrize(
    "settings, gold",
    [
        ('factory = "weak_majority"\nmultilabel = true', "spans"),
        ('factory = "weak_hmm"\nstates = "BIO"\nannotate_ents = true', "spans"),
        (CLASSES + 'units = "places"', "spans"),
        (CLASSES + "multilabel = true", "cats"),
        ('factory = "weak_class_majority"\ndefault_label = "DATE"', "label"),
    ],
)
def test_live_page_each_aggregator_renders_all_views(serve, page, tmp_path, settings, gold):
    overrides = {
        "labeller.cfg": FILES["labeller.cfg"].replace('factory = "weak_hmm"', settings),
        "texts.jsonl": '{"text": ""}\n' + FILES["texts.jsonl"] + '{"text": " "}\n',
    }
    if gold != "spans":
        overrides["dev.jsonl"] = json.dumps({"text": "Bo left Quito.", "label": "PER"})
    write_project(tmp_path, **overrides)
    served = serve()
    page.goto(f"{served.url}#sources")
    expect(page.locator("#sources tbody tr")).to_have_count(6)
    page.click("[data-tab=documents]")
    page.locator("button.result").first.click()
    expect(page.locator(".sentence")).to_contain_text("voted for it")
    page.click("[data-tab=rules]")
    page.fill("[name=pattern]", "Quito")
    expect(page.locator(".matches li")).to_have_count(2)
    page.click("[data-tab=label]")
    page.wait_for_selector(".canvas")
    for key in ("ArrowRight", "2"):
        page.keyboard.press(key)
    if gold != "label":  # one span or one of several classes leaves the text unfinished
        expect(page.locator(".unfinished summary")).to_have_text("1 unfinished text")
        page.keyboard.press("Enter")
    expect(page.locator(".switch b").first).to_have_text("1")
    assert gold in read_records("gold.jsonl")[0]
    assert not served.wait_until_idle()["error"]
    page.click("[data-tab=more]")
    expect(page.locator("h2")).to_have_text("Find more")
    expect(page.locator("#toast.failure")).to_have_count(0)
