"""The report in a real browser. The live page has the same views."""

import pytest
import spacy
from playwright.sync_api import expect
from spacy.tokens import Span
from voting import fit_and_annotate, make_doc_with_votes, parse_votes, simulate_span_corpus

from spacy_weak import analyze
from spacy_weak.workbench import report

SCRIPT = "</script><script>document.title='broken'</script>"


@pytest.fixture(scope="module")
def analysis():
    nlp = spacy.blank("en")
    docs = [
        make_doc_with_votes(
            nlp, "Ada met Bo", a="PER[0:1] PER[2:3]", b="PER[0:1] ORG[2:3]", c="PER[2:3]"
        ),
        make_doc_with_votes(
            nlp, "in Oslo Zorp", a="LOC[1:2] ENT[2:3]", b="LOC[1:2]", **{SCRIPT: ""}
        ),
        make_doc_with_votes(nlp, f"Cy wrote {SCRIPT}", a="PER[0:1]", b="", **{SCRIPT: "PER[0:1]"}),
        make_doc_with_votes(nlp, "nobody saw Di", a="", b=""),
    ]
    for doc, gold in zip(docs, ["PER[0:1] ORG[2:3]", None, "", "PER[2:3]"], strict=True):
        doc.user_data["id"] = doc.text
        doc.ents = [Span(doc, *span) for span in parse_votes(gold or "")]
    hmm = fit_and_annotate(nlp, "weak_hmm", docs, label_groups={"ENT": ["PER", "ORG"]})
    return analyze(hmm, docs, gold=[docs[0], *docs[2:]])


@pytest.fixture
def report_page(page, analysis, tmp_path):
    analysis.save_report(tmp_path / "report.html")
    page.goto((tmp_path / "report.html").as_uri())
    return page


def get_first_words(page):
    return [text.split()[0] for text in page.locator("article > .row small").all_inner_texts()]


def test_sort_order_after_reload_is_preserved(report_page):
    report_page.click("[data-tab=sources]")
    names = report_page.locator("#sources tbody td:first-child")
    report_page.focus("#sources th button:text-is('Votes')")
    for expected in (["a", "b", SCRIPT, "c"], [SCRIPT, "c", "b", "a"]):
        report_page.keyboard.press("Enter")
        expect(names).to_have_text(expected)
    report_page.reload()
    expect(names).to_have_text([SCRIPT, "c", "b", "a"])
    report_page.check("[name=each]")
    expect(report_page.locator(".subrow")).to_have_count(6)


@pytest.mark.parametrize(
    "filters, documents, words",
    [
        ({"label": "LOC"}, ["in"], ["Oslo"]),
        ({"label": "ORG"}, [], []),  # voted, and not given
        ({"show": "conflict"}, ["Ada"], ["Bo"]),
        ({"show": "uncertain", "source": "a", "fate": "alone"}, ["in"], ["Zorp"]),
        ({"show": "unvoted"}, ["nobody"], ["Di"]),
        ({"source": "b", "fate": "lost"}, ["Ada"], ["Bo"]),
        ({"source": "b", "fate": "won"}, ["Ada", "in"], ["Ada", "Oslo"]),
        ({"gold": "wrong"}, ["Ada"], ["Bo"]),
        ({"gold": "missed"}, ["nobody"], ["Di"]),
        ({"gold": "spurious"}, ["Cy"], ["Cy"]),
        ({"gold": "mistake", "truth": "PER"}, ["nobody"], ["Di"]),
    ],
)
def test_filters_select_matching_regions(report_page, filters, documents, words):
    report_page.click("[data-tab=documents]")
    for name, value in filters.items():
        report_page.select_option(f"[name={name}]", value)
    assert get_first_words(report_page) == documents
    assert [
        word.strip() for word in report_page.locator(".stack > .word").all_inner_texts()
    ] == words


def test_explanation_after_search_and_back_is_restored(report_page):
    report_page.click("[data-tab=documents]")
    report_page.click(".stack:has-text('Bo') .result")
    expect(report_page.locator(".sentence")).to_have_text(
        "Labelled PER: a and c voted for it; b voted against it."
    )
    expect(report_page.locator("#explanation tr.against td.text")).to_have_text("bORG")
    report_page.fill("[name=search]", "WROTE")
    expect(report_page.locator("mark")).to_have_text("wrote")
    expect(report_page.locator(".sentence")).to_have_count(0)
    report_page.go_back()
    expect(report_page.locator("#explanation h3")).to_contain_text("Bo")
    assert len(get_first_words(report_page)) == 4
    assert report_page.input_value("[name=search]") == ""


def test_explanation_by_keyboard_moves_focus(report_page):
    report_page.click("[data-tab=documents]")
    report_page.focus(".result >> nth=0")
    report_page.keyboard.press("Tab")
    report_page.keyboard.press("Enter")
    expect(report_page.locator("#explanation:focus h3")).to_contain_text("Bo")
    report_page.keyboard.press("Escape")
    expect(report_page.locator(".result").nth(1)).to_be_focused()


def test_confusion_cell_click_opens_documents(report_page):
    expect(report_page.locator("#labels tr:has-text('PER') td").nth(4)).to_have_text("33.3")
    report_page.click(".heat tr:has-text('ORG') a")
    expect(report_page.locator(".reference")).to_have_text("≠ gold: ORG")


def test_report_markup_in_data_stays_text(report_page):
    report_page.click("[data-tab=sources]")
    assert SCRIPT in report_page.inner_text("[data-name=agreement]")
    report_page.locator("#sources a", has_text="script").click()
    expect(report_page.locator("#count")).to_have_text("1 vote in 1 of 4 documents")
    assert report_page.inner_text("article").count(SCRIPT) == 3
    report_page.click(".bar.result")
    expect(report_page.locator(".sentence")).to_contain_text(SCRIPT)


def test_views_at_400_pixels_do_not_overflow(report_page):
    report_page.set_viewport_size({"width": 400, "height": 700})
    for view in ("overview", "sources", "documents", "more"):
        report_page.click(f"[data-tab={view}]")
        expect(report_page.locator("h2")).to_be_in_viewport(ratio=1)
        assert report_page.evaluate("document.documentElement.scrollWidth") <= 400


def test_report_in_notebook_iframe_is_interactive(page, analysis):
    page.set_content(analysis._repr_html_())
    frame = page.frame_locator("iframe")
    frame.locator("[data-tab=documents]").click()
    expect(frame.locator("#count")).to_have_text("4 of 4 documents")
    frame.locator("[name=search]").fill("oslo")
    expect(frame.locator("#count")).to_have_text("1 of 4 documents")


def test_report_large_corpus_is_sampled(page, nlp, monkeypatch):
    monkeypatch.setattr(report, "_MAX_BYTES", 90_000)
    docs = simulate_span_corpus(nlp, {"a": (0.8, 0.9, 0.01), "b": (0.8, 0.9, 0.01)})
    html = analyze(fit_and_annotate(nlp, "weak_hmm", docs), docs)._repr_html_()
    page.set_content(html)
    frame = page.frame_locator("iframe")
    frame.locator("[data-tab=documents]").click()
    expect(frame.locator("#list")).to_contain_text("of the 300 documents: in equal parts")
    frame.get_by_text("Next").click()
    expect(frame.locator(".pager")).to_contain_text("Page 2 of")
    assert len(html) < 250_000
