"""Entries match equivalent forms of their words, and never parts of other words."""

import random
import unicodedata

import pytest
import spacy
from spacy.tokens import Doc

CASELESS = {"case_sensitive": False}
NEGATION = {"negators": ["isn't", "n't", "not", "no longer"]}


def to_nfd(text):
    return unicodedata.normalize("NFD", text)


MATCHING_CASES = [
    ("hepatitis B", "She has hepatitis B.", {}, "hepatitis B."),
    ("Oslo", "Oslo(Norway) is cold", {}, "Oslo(Norway"),
    ("Norway", "Oslo(Norway) is cold", {}, "Oslo(Norway"),
    ("Oslo (Norway)", "Oslo(Norway) is cold", {}, "Oslo(Norway)"),
    ("New York", "in New York[1] today", {}, "New York[1"),
    ("New York", "USA;New York", {}, "USA;New York"),
    ("Oslo", "Oslo,2019 and", {}, "Oslo,2019"),
    ("Acme Inc", "He left Acme Inc.", {}, "Acme Inc."),
    ("Acme (UK)", "Acme (UK): a firm", {}, "Acme (UK):"),
    ("J.K. Rowling", "by J. K. Rowling", {}, "J. K. Rowling"),
    ("McDonald's", "at McDonald’s now", {}, "McDonald’s"),
    ("McDonald’s", "at McDonald's now", {}, "McDonald's"),
    ("McDonald", "at McDonaldʼs now", {}, "McDonaldʼs"),
    ("O'Brien", "Mr O´Brien", {}, "O´Brien"),
    ("Café Noir", to_nfd("at Café Noir."), {}, to_nfd("Café Noir")),
    (to_nfd("Café"), "the Café.", {}, "Café"),
    ("Coca-Cola", "a Coca\u2011Cola", {}, "Coca\u2011Cola"),
    ("New York", "New\u00a0York", {}, "New\u00a0York"),
    ("office", "the oﬃce", {}, "oﬃce"),
    ("Oslo", "in Os\u00adlo\u200b now", {}, "Os\u00adlo\u200b"),
    ("Acme", "Acme™ rocks", {}, "Acme"),
    ("IBM", "ＩＢＭ", {}, "ＩＢＭ"),
    ("photo id", "Bring a photo ID today", CASELESS, "photo ID"),
    ("photo ID", "Bring a photo id today", CASELESS, "photo id"),
    ("5KM", "a 5km run", CASELESS, "5km"),
    ("Hauptstraße", "HAUPTSTRASSE 1", CASELESS, "HAUPTSTRASSE"),
    ("HAUPTSTRASSE", "Hauptstraße 1", CASELESS, "Hauptstraße"),
    ("izmir", "to İzmir", CASELESS, "İzmir"),
    ("Diyarbakır", "DİYARBAKIR", CASELESS, "DİYARBAKIR"),
    ("Αθήνα", "ΑΘΗΝΑ", CASELESS, "ΑΘΗΝΑ"),
    ("don't", "I DON’T", CASELESS, "DON’T"),
    ("cannot", "I cannot go", {}, "cannot"),
    ("#metoo", "the #MeToo movement", CASELESS, "#MeToo"),
    ("C#", "I write C#.", {}, "C#"),
    ("C++", "I write C++.", {}, "C++"),
    (":(", "too bad :(", {}, ":("),
    (".NET", "on .NET", {}, ".NET"),
    ("—", "so — no", {}, "—"),
    ("❤️", "I ❤ it", {}, "❤"),
    ("@ada", "hi,@ada", {}, "hi,@ada"),
    ("भारत", "यह भारत है", {}, "भारत"),
]
NON_MATCHING_CASES = [
    ("Oslo", "Oslofjord Oslo2019 NotOslo Oslo_x oslo", {}),
    ("Oslo", "www.Oslo.no http://a.no/Oslo Oslo@a.no", {}),
    ("hepatitis B", "hepatitis Bx, hepatitis B12, hepatitis\n\nB", {}),
    ("Cafe", to_nfd("Café"), CASELESS),
    ("भार", "भारत भारी", {}),
    ("Brien", "O'Brien O’Brien", {}),
    ("won", "I won't, I WON'T", CASELESS),
    ("AI", "It ain't so. IT AIN'T", CASELESS),
    ("na", "gonna", {}),
    ("we", "They wed", {}),
    ("id", "I'd have an idea", CASELESS),
    ("therapist", "the rapist", {}),
    ("ice cream", "icecream", {}),
    ("AT", "AT&T", {}),
    ("U", "the U.S. and", {}),
    ("C", "C++ and C++11", {}),
    ("3", "3.5 or 3,000 at 3:30", {}),
    ("3.5", "See chapter 3. 5 people did", {}),
    (":(", "Note: (a) first", {}),
    (".NET", "It sold. Net income rose", CASELESS),
]


@pytest.mark.parametrize("entry, text, config, covered", MATCHING_CASES)
def test_entry_equivalent_form_matches(add_source, entry, text, config, covered):
    assert add_source("weak_gazetteer", {"X": [entry]}, **config)(text) == [f"{covered}/X"]
    assert add_source("weak_lexicon", {"X": [entry]}, **config)(text) == [f"{text}/X"]


@pytest.mark.parametrize("entry, text, config", NON_MATCHING_CASES)
def test_entry_part_of_word_does_not_match(add_source, entry, text, config):
    config = {"case_sensitive": True, **config}
    assert add_source("weak_gazetteer", {"X": [entry]}, **config)(text) == []
    assert add_source("weak_lexicon", {"X": [entry]}, **config)(text) == []


@pytest.mark.parametrize(
    "text, lemmas",
    [
        ("frying pan", "fry pan"),
        ("frying pans", "fry pan"),
        ("field mice", "field mouse"),
        ("Café Noir", "café noir"),
    ],
)
def test_gazetteer_lemmas_match_each_word_by_text_or_lemma(add_source, parse_markup, text, lemmas):
    get_votes = add_source(
        "weak_gazetteer", {"X": ["frying pan", "field mouse", "Café Noir"]}, lemmas=True
    )
    assert get_votes(parse_markup(f"a {text} .", lemmas=f"a {lemmas} .".split())) == [f"{text}/X"]


def test_gazetteer_pretokenized_text_matches(add_source, parse_markup):
    entries = ["McDonald's", "isn't", "New-York", "U.S.", ["photo", "id"]]
    get_votes = add_source("weak_gazetteer", {"X": entries})
    texts = ["McDonald 's", "is n't", "New - York", "U.S .", "photo id"]
    assert get_votes(parse_markup(" , ".join(texts))) == [f"{text}/X" for text in texts]


def test_gazetteer_unspaced_script_matches_whole_tokens(nlp, add_source):
    get_votes = add_source("weak_gazetteer", {"X": ["北京大学", "京"]})
    doc = Doc(nlp.vocab, words=["在", "北京", "大学", "东京"], spaces=[False] * 4)
    assert get_votes(doc) == ["北京大学/X"]


@pytest.mark.parametrize(
    "text", ["It isn’t good", "IT ISN’T GOOD", "cannot be good", "wonʼt be good", "No longer good"]
)
def test_lexicon_negator_variants_invert_label(add_source, text):
    assert add_source("weak_lexicon", {"good": 1}, **NEGATION)(text) == [f"{text}/NEGATIVE"]


def test_lexicon_multi_token_negator_and_after_match(add_source):
    assert (
        add_source("weak_lexicon", {"good": 1}, negators=["isn't"])("isn’t good")[0][-8:]
        == "NEGATIVE"
    )
    assert add_source("weak_lexicon", {"good": 1}, **NEGATION)("notably good")[0][-8:] == "POSITIVE"
    get_votes = add_source("weak_lexicon", {"good": 2, "bad": -1}, after=["even so"])
    assert get_votes("Good. Even so, bad") == ["Good. Even so, bad/NEGATIVE"]


def test_cue_words_are_normalized_like_entries(add_function, parse_markup):
    get_votes = add_function(
        "CueWords", source="given", cues={"PERSON": ["maître d'", "therapist"]}
    )
    assert get_votes(parse_markup(to_nfd("MAÎTRE D’ [Ada|X]"))) == ["Ada/PERSON"]
    assert get_votes(parse_markup("the rapist [Ada|X]")) == []


@pytest.mark.slow
@pytest.mark.parametrize("language", ["en", "de", "fr", "tr"])
def test_gazetteer_entry_between_any_punctuation_matches(language):
    rng, nlp = random.Random(0), spacy.blank(language)
    words = ["B", "id", "Dr.", "Café", "l'eau", "can't", "5km", "U.S.", "Straße", "İz", "x-ray"]
    words += ["3.5", "AT&T", "wed", "im", "No.", "Oslo"]
    entries = {" ".join(rng.choices(words, k=rng.randint(1, 3))) for _ in range(100)}
    source = nlp.add_pipe("weak_gazetteer", name="g", config={"overlaps": True, **CASELESS})
    source.add_entries({entry: [entry] for entry in entries})
    for entry in sorted(entries):
        variant = rng.choice([str, str.upper, to_nfd])(entry).replace("'", "’")
        before = rng.choice(["", "so ", "(", "so(", "so;", "“", "so\n", "so—"])
        after = rng.choice(["", " so", ".", ". So", ")", "(so)", ",so", "[1]", "!so", "”"])
        doc = nlp(before + variant + after)
        assert entry in [span.label_ for span in doc.spans["g"]], doc.text
