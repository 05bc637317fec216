"""A linked number or a filter opens exactly what it names, in the report and on the live page."""

import json
import re

import pytest
import spacy
from playwright.sync_api import expect
from served import TEXTS, Served, write_project
from spacy.tokens import Span
from voting import fit_and_annotate, make_doc_with_votes, make_random_docs, simulate_span_corpus

from spacy_weak import analyze
from spacy_weak.tokens.votes import write_votes

LONG_NAME = "a_source_with_a_very_long_name_" * 3
FILLER = "so it goes on . "

# Clicks each link to Documents, and collects the marked bars and the documents of all pages.
FOLLOW_LINKS = """async (routes) => {
  const findAll = (selector) => [...document.querySelectorAll(selector)];
  const waitUntil = async (condition) => {
    const deadline = Date.now() + 20_000;
    while (!condition()) {
      if (Date.now() > deadline) throw new Error(`Timeout at ${location.hash}: ${condition}`);
      await new Promise((resolve) => setTimeout(resolve, 2));
    }
  };
  const clickAndLoad = async (node) => {
    const previous = findAll("#list > *")[0];
    node.click();
    await waitUntil(() => findAll("#list > *").length && !previous?.isConnected);
  };
  document.body.hidden = true; // layout and painting would take most of the time
  const links = [];
  for (const route of routes) {
    const previous = findAll("main > *")[0];
    location.hash = route;
    await waitUntil(() => !previous.isConnected);
    links.push(...findAll("main a[href^='#documents']:not([href*='search='])"));
  }
  const results = [];
  for (const [href, group] of Map.groupBy(links, (link) => link.hash)) {
    await clickAndLoad(group[0]);
    const result = {href, count: findAll("#count")[0].textContent, bars: [], docs: 0};
    for (;;) {
      result.bars.push(...findAll(".bar.match").map((bar) => bar.textContent));
      result.docs += findAll("article").length;
      const [next] = findAll("[data-key=pageNext]:enabled");
      if (!next) break;
      await clickAndLoad(next);
    }
    if (href.includes("gold=mistake")) {
      const previous = findAll("#list > *")[0];
      location.hash = href.replace("gold=mistake", "gold=right");
      await waitUntil(() => !previous.isConnected);
      result.right_count = findAll("#count")[0].textContent;
    }
    results.push(...group.map(({textContent: text, title}) => ({...result, text, title})));
  }
  return results;
}"""


def make_span_report(nlp):
    sources = {"a": (0.8, 0.9, 0.02), "b": (0.7, 0.8, 0.02), LONG_NAME: (0.7, 0.3, 0.05)}
    docs = simulate_span_corpus(nlp, sources, n_docs=19)
    for doc in docs:
        entity = doc.ents[0]
        write_votes(doc, "vetoes", [(0, 1, "O"), (entity.start, entity.end, "!LOC")])
        write_votes(
            doc,
            "mixed",
            [(entity.start - 1, entity.end, "ENT"), (*get_last_entity_bounds(doc), "!PER")],
        )
    long_doc = make_doc_with_votes(
        nlp, f"Ada {FILLER * 200} Bo {FILLER * 100} Lima", a="PER[0:1] PER[1001:1002]"
    )
    write_votes(long_doc, "unscored_vetoes", [(1, 2, "O")])
    gold_only = make_doc_with_votes(nlp, "Zed left", a="PER[0:1]", b="ORG[0:1]")
    gold_only.ents = [Span(gold_only, 0, 1, "PER")]
    corpus = [*docs, docs[0].copy(), long_doc, make_doc_with_votes(nlp, "", a="")]
    hmm = fit_and_annotate(nlp, "weak_hmm", corpus, label_groups={"ENT": ["PER", "ORG"]})
    return analyze(hmm, corpus, gold=[*docs[:8], gold_only], ablation=False)


def get_last_entity_bounds(doc):
    return doc.ents[-1].start, doc.ents[-1].end


def make_class_report(nlp):
    labels = ["BILLING", "DELIVERY"]
    docs = make_random_docs(nlp, 0, [*labels, "!BILLING"], n_docs=12)
    docs.append(make_doc_with_votes(nlp, "late parcel", p="DELIVERY", q="DELIVERY", r="DELIVERY"))
    docs.append(make_doc_with_votes(nlp, "hello", p=""))
    gold = list({doc.text: doc for doc in docs}.values())
    for index, doc in enumerate(gold):
        doc.cats = {"BILLING": float(index % 2), "DELIVERY": float(index % 3 > 0)}
    docs[-2].cats = dict.fromkeys(labels, 1.0)
    aggregator = fit_and_annotate(nlp, "weak_class_majority", docs, labels, multilabel=True)
    return analyze(aggregator, docs, gold=gold, ablation=False)


def format_records(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


@pytest.fixture(scope="module")
def urls(tmp_path_factory):
    """The addresses of a span report, a multi-label report and a live page."""
    directory, nlp = tmp_path_factory.mktemp("filters"), spacy.blank("en")
    make_span_report(nlp).save_report(directory / "spans.html")
    make_class_report(nlp).save_report(directory / "classes.html")
    texts = [*TEXTS, TEXTS[1], f"Paris Hilton left . {FILLER * 200} Bo met Paris Hilton ."]
    files = {
        "texts.jsonl": format_records(*({"text": text} for text in texts)),
        "dev.jsonl": format_records(
            {"text": "Bo left Oslo and Zanzibar.", "spans": [[0, 2, "LOC"], [17, 25, "LOC"]]},
            {"text": TEXTS[1], "spans": [[0, 12, "PER"], [22, 26, "LOC"]]},
        ),
        "gold.jsonl": format_records({"text": TEXTS[0], "spans": [[0, 9, "LOC"]]}),
    }
    write_project(directory, **files)
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.chdir(directory)
        monkeypatch.setattr(
            "spacy_weak.tasks.spans.suggestions.get_default_embeddings", lambda lang: None
        )
        served = Served()
        reports = {name: (directory / f"{name}.html").as_uri() for name in ("spans", "classes")}
        yield reports | {"live": served.url}
        served.stop()


def parse_count(text):
    return int(re.search(r"\d[\d,]*", text)[0].replace(",", ""))


@pytest.mark.parametrize("name", ["spans", "classes", "live"])
def test_linked_numbers_open_exactly_their_matches(page, urls, name):
    page.goto(urls[name])
    page.wait_for_selector(".metrics")
    links = page.evaluate(FOLLOW_LINKS, ["sources?each=1", "more", "overview"])
    assert len(links) > 20
    precision_links = []
    for link in links:
        count, href = parse_count(link["count"]), link["href"]
        if "unvoted" in href:
            assert parse_count(link["text"]) == count == link["docs"], link
            continue
        # Several votes of a source for one class count once, and each has a bar.
        assert len(link["bars"]) == count or name == "classes" and len(link["bars"]) > count, link
        if link["title"] == "Show its mistakes":
            precision_links.append(link)
        elif link["title"] or link["text"][0].isdigit():
            assert parse_count(link["title"] or link["text"]) == count, link
        if "source=" in href:
            source = re.search(r"source=(\w+)", href)[1]
            assert all(f"· {source}" in bar for bar in link["bars"]), link
        elif "gold=" in href:
            assert all(("✓" if "=right" in href else "≠") in bar for bar in link["bars"]), link
        else:
            assert all(("?" in bar) == ("undecided" in href) for bar in link["bars"]), link
    assert precision_links
    for link in precision_links:
        if not re.search(r"source=vetoes|vote=label%3A(%21|O$|O&)", link["href"]):  # by token
            right_count = parse_count(link["right_count"])
            precision = right_count / (right_count + parse_count(link["count"]))
            assert 100 * precision == pytest.approx(float(link["text"]), abs=0.051), link


def test_gold_bars_multilabel_mark_only_the_missed_label(page, urls):
    page.goto(urls["classes"] + "#documents?search=late+parcel")
    expect(page.locator(".reference")).to_have_text(["≠ gold: BILLING", "✓ gold: DELIVERY"])


@pytest.mark.parametrize(
    "name, gold_only_word, phrase, prefix",
    [("spans", "zed", ". LIMA", "Lim"), ("live", "zanzibar", ". bo   MET", "Hilt")],
)
def test_search_covers_gold_and_long_documents(page, urls, name, gold_only_word, phrase, prefix):
    page.goto(urls[name] + "#documents")
    for search in (gold_only_word, phrase, prefix):
        page.fill("[name=search]", search)
        expect(page.locator("mark", has_text=search.split()[-1]).last).to_be_visible()
    page.check("[name=words]")
    expect(page.locator("#count")).to_contain_text("0 of")


@pytest.mark.parametrize("name, source", [("spans", "a"), ("live", "places")])
def test_filters_without_a_control_are_inactive(page, urls, name, source):
    page.goto(urls[name] + "#documents?source=deleted&fate=lost&truth=PER")
    expect(page.locator("#ignored")).to_contain_text("Source: deleted")
    expect(page.locator("#count")).to_have_text(re.compile(r"^(\d+) of \1 documents"))
    page.select_option("[name=source]", source)
    page.select_option("[name=fate]", "lost")
    page.select_option("[name=source]", "")
    assert page.url.endswith("#documents")
    expect(page.locator("#ignored")).to_be_hidden()


@pytest.mark.parametrize("name, width", [("spans", 400), ("live", 700)])
def test_sort_in_narrow_window_keeps_column_and_focus_visible(page, urls, name, width):
    page.set_viewport_size({"width": width, "height": 700})
    page.goto(urls[name] + "#sources")
    header = page.locator("#sources th button:text-is('F1')")
    header.press("Enter")
    expect(page.locator("[aria-sort] :focus")).to_be_in_viewport(ratio=0.9)
    first_column = page.locator("#sources td").first.bounding_box()
    assert first_column["x"] + first_column["width"] < min(width / 2, header.bounding_box()["x"])
    if name == "spans":
        header.press("Enter")  # ascending
        expect(page.locator("#sources td").first).not_to_contain_text("vetoes")


def test_next_page_by_keyboard_moves_focus_to_the_top(page, urls):
    page.goto(urls["spans"] + "#documents")
    page.get_by_text("Next").press("Enter")
    expect(page.locator("#list")).to_be_focused()
    page.keyboard.press("Tab")
    expect(page.locator("article").first.locator(":focus")).to_be_in_viewport()


@pytest.mark.parametrize("name, source", [("spans", "a"), ("live", "people")])
def test_explanation_below_wrapped_filter_bar_is_not_covered(page, urls, name, source):
    page.set_viewport_size({"width": 1000, "height": 400})
    page.goto(f"{urls[name]}#documents?source={source}&gold=gold")
    page.locator(".result").last.click()
    page.evaluate("scrollTo(0, document.body.scrollHeight)")
    bar, panel = (page.locator(x).bounding_box() for x in (".filters", "#explanation.open"))
    assert bar["height"] > 70
    assert panel["y"] >= bar["y"] + bar["height"] - 1
