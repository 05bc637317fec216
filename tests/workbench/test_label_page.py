"""The Label screen in Chromium: saves, Undo, the spreadsheet round trip and unfinished texts."""

import json
from contextlib import contextmanager
from pathlib import Path

import pytest
from playwright.sync_api import expect
from served import FILES, TEXTS, read_records, write_class_project, write_project

from spacy_weak.tokens.doc_utils import hash_text

pytestmark = [pytest.mark.usefixtures("plain_tokenizer"), pytest.mark.slow]

LONG_TEXT = " ".join(f"Bo saw Oslo {i} times in one year ." for i in range(130))  # three excerpts


def press_keys(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def open_text(page, served, text):
    page.goto(f"{served.url}#label?doc={hash_text(text)}")
    expect(page.locator(".canvas")).to_contain_text(text.split()[0])


def wait_until_saved(page):
    expect(page.locator("#save-status")).not_to_have_text("Saving …")


@contextmanager
def delay_save(page):
    """Hold the next `save_spans` request until the block ends."""
    routes = []
    page.route("**/api/save_spans", lambda route: routes.append(route), times=1)
    yield
    while not routes:
        page.wait_for_timeout(10)
    routes[0].continue_()


def read_labels(path):
    return {record["text"]: record.get("label") for record in read_records(path)}


def download_csv(page):
    with page.expect_download() as download:
        page.click("text=Download CSV")
    return Path(download.value.path()).read_text(encoding="utf-8-sig")


def import_csv(page, content, encoding="utf-8"):
    file = {"name": "edited.csv", "mimeType": "text/csv", "buffer": content.encode(encoding)}
    page.set_input_files("[type=file]", file)


def test_save_is_acknowledged_or_shown_and_binds_to_visible_text(served, page):
    page.goto(f"{served.url}#label")
    page.click("text=To measure with")
    expect(page.locator(".switch [aria-current]")).to_contain_text("To measure with")
    press_keys(page, "Enter")
    page.dblclick("button:has-text('Accept')")
    page.keyboard.down("Enter")
    page.keyboard.down("Enter")  # a key repeat
    page.keyboard.up("Enter")
    wait_until_saved(page)
    assert len(read_records("dev.jsonl")) == 1 + 3

    open_text(page, served, text := "Bo left Quito.")
    Path("gold.jsonl").write_text("{broken\n")
    press_keys(page, "ArrowDown", "Delete", "Enter")
    expect(page.locator("#failures")).to_contain_text("Not saved: Delete PER “Bo”. gold.jsonl")
    expect(page.locator("#save-status")).to_have_text("1 edit not saved")
    expect(page.locator(".state")).to_have_text("Your last edit was not saved")
    expect(page.locator(".entity")).to_have_count(2)  # the Enter after the refusal was dropped
    Path("gold.jsonl").write_text("")
    page.click("#failures >> text=Dismiss")
    expect(page.locator("#save-status")).to_be_empty()
    assert read_records("dev.jsonl")[0] == json.loads(FILES["dev.jsonl"])

    with delay_save(page):
        press_keys(page, "ArrowDown", "1", "Enter", "Enter", "Enter")
    expect(page.locator(".canvas")).not_to_contain_text(text.split()[1])
    wait_until_saved(page)
    assert read_records("gold.jsonl") == []  # the later keys did not accept unseen texts


def test_undo_reverts_own_tab_and_shows_excerpt_in_its_split(serve, page, browser, tmp_path):
    texts = FILES["texts.jsonl"] + json.dumps({"text": LONG_TEXT})
    write_project(tmp_path, **{"texts.jsonl": texts})
    served = serve()
    other_page = browser.new_page()
    for tab, text in ((page, TEXTS[0]), (other_page, TEXTS[1])):
        open_text(tab, served, text)
        press_keys(tab, "Enter")
        wait_until_saved(tab)
    other_page.close()
    press_keys(page, "Control+z")
    expect(page.locator("#toast")).to_contain_text("Undone: Accept “Ada Quill flew")
    assert list(read_labels("gold.jsonl")) == [TEXTS[1]]

    open_text(page, served, LONG_TEXT)
    press_keys(page, "Enter")
    expect(page.locator(".passage")).to_have_text("Passage 2 of 3")
    saved = Path("gold.jsonl").read_text()
    Path("gold.jsonl").write_text(edited := saved.replace('"PER"', '"LOC"'))
    press_keys(page, "u", "u")
    wait_until_saved(page)
    expect(page.locator("#failures")).to_contain_text("Not undone: Accept “Bo saw Oslo")
    assert Path("gold.jsonl").read_text() == edited
    Path("gold.jsonl").write_text(saved)
    press_keys(page, "u")
    expect(page.locator(".passage")).to_have_text("Passage 1 of 3")
    expect(page.locator("#failures")).to_be_empty()

    page.click("text=To measure with")
    expect(page.locator(".switch [aria-current]")).to_contain_text("To measure with")
    press_keys(page, "Enter")
    page.click("[data-tab=sources]")
    page.click("[data-tab=label]")
    expect(page.locator(".switch b")).to_have_text(["1", "2"])
    press_keys(page, "u")
    expect(page.locator(".switch b")).to_have_text(["1", "1"])
    expect(page.locator("#toast")).to_contain_text("Undone")
    press_keys(page, "Enter")
    expect(page.locator(".switch b")).to_have_text(["1", "2"])


def test_csv_round_trip_saves_only_edited_rows(serve, page, tmp_path):
    texts = write_class_project(tmp_path)
    served = serve()
    page.goto(f"{served.url}#label?purpose=measure")
    page.wait_for_selector(".canvas")
    page.dblclick(".choice:has-text('BILLING')")
    table = download_csv(page)
    ((first, _),) = read_labels("dev.jsonl").items()
    second = next(text for text in texts if text != first)
    open_text(page, served, first)
    press_keys(page, "2")
    import_csv(page, table.replace(f'{second}",""', f'{second}","OTHER"'))
    expect(page.locator("#toast")).to_contain_text("saved the 1 that changed")
    assert read_labels("dev.jsonl") == {first: "DELIVERY", second: "OTHER"}

    expect(page.locator(".canvas")).not_to_have_text(second)
    page.click(".choice:has-text('BILLING')")
    page.click("#toast >> text=Undo")
    expect(page.locator("#toast")).to_contain_text("Undone: Import edited.csv")
    assert read_labels("dev.jsonl") == {first: "DELIVERY"}
    assert len(read_records("gold.jsonl")) == 1

    import_csv(page, table, "utf-16")
    expect(page.locator("#failures")).to_contain_text('Save it as "CSV UTF-8"')
    import_csv(page, table.replace(f'{first}","BILLING"', f'{first}","OTHER"'))
    expect(page.locator("#failures")).to_contain_text("line 2: the gold has changed")
    page.click("text=To measure with")
    expect(page.locator(".switch [aria-current]")).to_contain_text("To measure with")
    import_csv(page, download_csv(page).replace(f'{first}","DELIVERY"', f'{first}",""'))
    expect(page.locator("#toast")).to_contain_text("with 1 label cleared")
    assert read_labels("dev.jsonl") == {first: None}
    assert not served.wait_until_idle()["error"]


def test_unfinished_text_is_listed_queued_and_resumed(serve, page, tmp_path):
    labels = ["DATE", "LOC", "PER", *(f"TYPE{i}" for i in range(10, 20))]
    labeller = FILES["labeller.cfg"].replace('["DATE", "LOC", "PER"]', json.dumps(labels))
    texts = json.dumps({"text": LONG_TEXT})
    write_project(tmp_path, **{"texts.jsonl": texts, "labeller.cfg": labeller})
    page.set_viewport_size({"width": 400, "height": 700})
    page.goto(f"{(served := serve()).url}#label")
    expect(page.locator(".passage")).to_have_text("Passage 1 of 3")
    page.locator(".word").last.scroll_into_view_if_needed()
    expect(page.locator(".choice").first).to_be_in_viewport()
    press_keys(page, "Enter")
    expect(page.locator(".passage")).to_have_text("Passage 2 of 3")
    page.locator(".word").first.click(trial=True)
    expect(page.locator(".word").first).to_be_in_viewport()
    with delay_save(page):  # the save's response renders the card during the label search
        press_keys(page, "ArrowRight", "a", "ArrowRight", "/", "1", "9")
    expect(page.locator(".handle:has-text('TYPE17')")).to_be_visible()
    expect(page.locator(".choice:visible")).to_have_text(["cTYPE19"])
    press_keys(page, "Enter", "s")
    expect(page.locator(".empty")).to_be_visible()
    saved_labels = {span["label"] for span in read_records("gold.jsonl")[0]["spans"]}
    assert saved_labels >= {"TYPE17", "TYPE19"}

    expect(page.locator(".switch b").first).to_have_text("0")
    page.click("text=1 unfinished text")
    page.click(".unfinished a")
    expect(page.locator(".passage")).to_have_text("Passage 2 of 3")
    page.goto("about:blank")
    page.goto(f"{served.url}#label")
    expect(page.locator(".passage")).to_have_text("Passage 2 of 3")
    press_keys(page, "Enter")
    expect(page.locator(".passage")).to_have_text("Passage 3 of 3")
    press_keys(page, "Enter")
    expect(page.locator(".switch b").first).to_have_text("1")
    expect(page.locator(".unfinished")).to_be_hidden()
