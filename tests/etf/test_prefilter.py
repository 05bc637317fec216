import random
import re
import sys

import pytest
import regex
from etf.etf_fixtures import BOUGHT, SLIPPAGE, make_parsed_doc, make_random_doc
from spacy.tokens import Doc, Span
from spacy.vocab import Vocab

from spacy_weak import WeakError, to_etf
from spacy_weak.etf.literals import is_foldable
from spacy_weak.etf.matcher import Matcher
from spacy_weak.etf.prefilter import fold_case
from spacy_weak.etf.render import Renderer

WRAPPERS = [
    *("(?:{})", "({})?", "(?:{})*", "(?:{})+", "(?:{}){{0,2}}", "(?:{}){{1}}", "(?:{}){{,2}}?"),
    *("(?:{}|zz)", "(?:zz|{}|)", "(?:{}|ab.c)", "(?>{})", "(?={0}){0}", "(?!zz){}", "{}(?<=.)"),
    *(
        "(?i:{})",
        "(?-i:{})",
        "{}zz?",
        "{}(?:zz){{0}}",
        r"{}\b?",
        "(?#zz){}",
        "(?x: z? ){}",
        "{}|zz",
    ),
    *(
        "(?:{}z){{e<=1}}",
        r"{}\x7a?",
        "{}[]z]?",
        "{}[^]z]?",
        "{}[[:alpha:]]*",
        "{}z(?i)?",
        "{}[z|)]*",
        "(?|{})",
    ),
]


def make_random_regex(rng, text):
    """Rewrite a substring of `text` in random regex syntax, so that it often still matches."""
    start = rng.randrange(len(text))
    source = ""
    for _ in range(rng.randint(1, 4)):
        end = start + rng.randint(1, 9)
        substring = rng.choice([str, str, str.upper, str.lower])(text[start:end])
        substring = "".join(
            rng.choice([".", f"[{re.escape(c)}z]", r"\S"]) if rng.random() < 0.1 else re.escape(c)
            for c in substring
        )
        source += rng.choice(WRAPPERS).format(substring) if rng.random() < 0.5 else substring
        start = end
    return source


@pytest.mark.slow
def test_prefilter_random_patterns_change_no_match():
    rng, vocab = random.Random(0), Vocab()
    match_count = skip_count = 0
    for _ in range(120):
        docs = [make_random_doc(rng, vocab) for _ in range(4)]
        for doc in docs:
            doc.spans["my list"] = [Span(doc, 0, 1, "THING")]
        matcher = Matcher()
        for pattern_id in range(12):
            doc, on = rng.choice(docs), rng.choice(["etf", "etf", "plain"])
            text = (to_etf(doc, gazetteers=["my list"]) if on == "etf" else doc.text) or "a"
            pattern = {
                "id": pattern_id,
                "on": on,
                "main": f"(?P<X>{make_random_regex(rng, text)})",
                "outer": rng.choice([None, None, f"{make_random_regex(rng, text)}(?P<select>.*)"]),
                "case_sensitive": rng.random() < 0.3,
                "scope": rng.choice(["sentence", "sentence", "document"]),
            }
            try:
                matcher.add([pattern], {})
            except WeakError as error:
                assert "not a valid regex" in str(error)
        for doc in docs:
            matches = matcher(doc, ["my list"])
            assert matches == matcher(doc, ["my list"], outer_matches=[])  # which runs unfiltered
            renderer = Renderer(doc, matcher.relations, ["my list"])
            match_count += len({match.pattern for match in matches})
            skip_count += len(matcher.patterns) - len(matcher.prefilter(renderer))
    assert match_count > 1000
    assert skip_count > 500


@pytest.mark.parametrize(
    "main",
    [
        "<dobj_bought>(?P<X>.*?)</dobj_bought>",
        "<(nsubj|dobj)_(bought|acquired)>(?P<X>.*?)</",
        "<nsubj_(?:bought|purchased)>(?P<X>.*)",
        r"(?P<X>\bZORP[ ]|Quill\w+)",
        "<ORG>(?P<X>.*?)</ORG>",
    ],
)
def test_prefilter_omits_sentences_without_literals(main):
    matcher = Matcher()
    matcher.add([{"id": 1, "main": main}], {})
    renderer = Renderer(make_parsed_doc(SLIPPAGE, BOUGHT, SLIPPAGE), matcher.relations, ())
    assert list(matcher.prefilter(renderer).values()) == [[1]]


def test_prefilter_head_in_other_sentence_still_matches():
    doc = Doc(Vocab(), list("abcd"), deps=["ROOT", "ROOT", "dobj", "dobj"], heads=[0, 1, 0, 1])
    matcher = Matcher()
    matcher.add([{"id": 1, "main": "<dobj_a>(?P<X>.*?)</dobj_a>"}], {})
    assert len(list(doc.sents)) == 2
    assert [match.mentions for match in matcher(doc)] == [[(2, 3, "X")]]


def test_fold_caseless_equivalents_are_equal():
    cased = "".join(regex.findall(r"\p{Cased}", "".join(map(chr, range(sys.maxunicode + 1)))))
    for letter in filter(is_foldable, cased):
        assert {fold_case(other) for other in regex.findall(f"(?i){letter}", cased)} == {
            fold_case(letter)
        }
