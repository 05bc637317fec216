import re

import pytest
import spacy

CASES = {
    "Dates": [
        "On [Monday, March 3, 2020] or [12\nMay 1999], in [May] or on the [4th of July].",
        "It ran [2020-01-05], [1/2/2020], [1990-95], [two years ago] and in the [late 1990s].",
        "May said we may march; it cost $2000 for 1500 people in the [twenty-first century].",
    ],
    "Times": ["At [3:30 pm EST], [3pm], [nine o'clock], [half past 2] or [noon]; I am 5."],
    "Money": [
        "It cost [$750], [US$5m], [€3.2 billion], [20 dollars], [fifty cents] and [NOK 1,200].",
        "The dollar fell 20 points to [5 €].",
    ],
    "Percents": ["Up [5%], [twenty-five per cent], [5-10%], [1.5 percentage points]; 5 per day."],
    "Cardinals": ["[Two hundred and six] cats, [3.2 billion] ants, a dog and the twenty-first."],
    "Ordinals": ["The [twenty-first], the [4th] and the [second], at ten metres per second."],
    "CapitalizedNames": [
        "Yesterday the [Bank of Norway] met Dr. [Ludwig van Beek] on Monday. Prices rose.",
        "Following [World War II], [NATO] sued [eBay] and [General Electric].",
        "[Quill] left. We miss [Quill].",
    ],
    "Honorifics": [
        "Dr. [Ada Quill], Mr [Li] and General [Jo Kim-Lee] saw the King. General Electric did.",
    ],
    "QuotedTitles": ['On "[Song of the Sea]" and “[Help!]” he sang "go home now".'],
    "FirstNames": ["[Maria de Quill] and Mr. [John F. Zorp] left George Street with Maria."],
    "LegalSuffixes": [
        "[Zorp Holdings, Inc.], [Quill & Co.] and [Blip GmbH] see Oslo as a company."
    ],
}


@pytest.mark.parametrize("name, markup", [(k, text) for k, v in CASES.items() for text in v])
def test_grammar_annotated_text_votes_annotated_spans(add_function, name, markup):
    votes = add_function(name, label="X")(re.sub(r"[][]", "", markup))
    assert votes == [f"{text}/X" for text in re.findall(r"\[(.*?)\]", markup, re.DOTALL)]


@pytest.mark.parametrize("name", ["Dates", "Times", "Money", "Percents"])
def test_grammar_without_label_uses_default(add_function, name):
    [vote] = add_function(name)("$5 is 3% at 4pm in 2016")
    assert vote.endswith(name.upper().removesuffix("S"))


def test_proper_nouns_and_compounds_omit_titles_and_weekdays(add_function, parse_markup):
    doc = parse_markup(
        "President Ada Quill left Oslo Monday",
        pos=["PROPN", "PROPN", "PROPN", "VERB", "PROPN", "PROPN"],
        heads=[2, 2, 3, 3, 3, 3],
        deps=["compound", "compound", "nsubj", "ROOT", "dobj", "npadvmod"],
    )
    assert add_function("ProperNouns")(doc) == ["Ada Quill/ENT", "Oslo/ENT"]
    assert add_function("Compounds")(doc) == ["Ada Quill/ENT"]


def test_head_words_multi_word_name_gets_label_of_head(add_function, parse_markup):
    heads = {"ORG": ["Bank"], "LOC": ["River", "Lake"]}
    doc = parse_markup("[River Bank|ENT] [Bank of Red River|ENT] [Lake Zorp|ENT] [Bank|ENT]")
    votes = add_function("HeadWords", source="given", heads=heads)(doc)
    assert votes == ["River Bank/ORG", "Bank of Red River/ORG", "Lake Zorp/LOC"]


def test_descriptions_compound_or_attribute_gives_label(add_function, parse_markup):
    doc = parse_markup(
        "singer [Quill|ENT] knows [Zorp|ENT] is a village",
        heads=[1, 2, 2, 4, 2, 6, 4],
        deps=["compound", "nsubj", "ROOT", "nsubj", "ccomp", "det", "attr"],
    )
    get_votes = add_function(
        "Descriptions", source="given", nouns={"PER": ["singer"], "LOC": ["village"]}
    )
    assert get_votes(doc) == ["Quill/PER", "Zorp/LOC"]


def test_whole_name_filter_drops_parts_of_longer_names(add_source):
    countries = spacy.registry.misc.get("spacy_weak.GeoNames.v1")(kinds=["countries"])
    get_votes = add_source(
        "weak_gazetteer", countries, span_filter={"@misc": "spacy_weak.WholeName.v1"}
    )
    assert get_votes("In Peru we met Michael Jordan and Chad Quill.") == ["Peru/LOC"]
