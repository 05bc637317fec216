"""Table 2 of the paper, with the original patterns and the stricter ones in assets/."""

from pathlib import Path

import pytest
from etf.etf_fixtures import SLIPPAGE, TABLE_1, make_parsed_doc

from spacy_weak.etf.matcher import Matcher

ASSETS = Path(__file__).parents[2] / "assets" / "patterns"
NO = r"((?!\bno[ ]).)*?"
BOUNDARY = r"(,|\.|:)[ ]|\b(due|because|hence|which|who|that|based|if|may)[ ]"
ORIGINAL = {
    1: rf"<DNP_<<<NEGATIVE_NOUNS>>>>(?P<Risk>{NO}[ ]{NO}[ ]{NO})"
    r"(<<<RIGHT_BOUNDARY>>>|</DNP_<<<NEGATIVE_NOUNS>>>>)",
    2: r"<nsubj_<<<NEGATIVE_VERBS>>>>(?P<Risk>.*?)"
    r"(<<<RIGHT_BOUNDARY>>>|</nsubj_<<<NEGATIVE_VERBS>>>>)",
    3: r"<nsubjpass_<<<POSITIVE_VERBS>>>>"
    r"(?P<Risk>.*?\b(not|n't|no)[ ].*?\b<<<POSITIVE_VERBS>>>[ ])",
    4: r"<nsubj_leads?>(?P<Risk>.*?)</nsubj_leads?>.*?\bleads?[ ][^ ]*?\bto[ ][^ ]*?[[[Risk]]]",
    5: r"<DNP_[A-Za-z]+>(?P<Risk>((?!<SENT>|</SENT>|<<<RIGHT_BOUNDARY>>>).)*?)</DNP_[A-Za-z]+>",
    6: r"<PERSON>(?P<Criminal>.*?)</PERSON>",
}
OUTER = {
    3: r"^(?P<select>.*?)</NEG_<<<POSITIVE_VERBS>>>>",
    5: r"\brisks?[ ][^ ]*?:[ ][^ ]*?</SENT>(?P<select>.*?)$",
    6: r"<dobj_(arrested|detained)>(?P<select>.*?)</dobj_(arrested|detained)>",
}
LACK = "Lack of right combination of skills in resources"
CASES = [
    ([TABLE_1], [(6, "Zahid Sheikh"), (6, "Shareefudin Ahanger")]),
    ([SLIPPAGE], [(1, "delivery slippage"), (4, "Frequent changes in Tech Stack")]),
    (
        [
            "Lack/NN/nsubj/10 of/IN/prep/1 right/JJ/amod/4 combination/NN/pobj/2 of/IN/prep/4 "
            "skills/NNS/pobj/5 in/IN/prep/6 resources/NNS/pobj/7 may/MD/aux/10 impact/VB/ROOT/0 "
            "the/DT/det/12 timelines/NNS/dobj/10 of/IN/prep/12 the/DT/det/16 "
            "project/NN/compound/16 delivery/NN/pobj/13 ././punct/10"
        ],
        [(1, LACK), (2, LACK)],
    ),
    (
        [
            "It/PRP/nsubjpass/3 was/VBD/auxpass/3 observed/VBN/ROOT/0 that/IN/mark/11 "
            "assessment/NN/nsubjpass/11 on/IN/prep/5 data/NNS/compound/8 privacy/NN/pobj/6 "
            "was/VBD/auxpass/11 not/RB/neg/11 completed/VBN/ccomp/3 ././punct/3"
        ],
        [(3, "assessment on data privacy was not completed")],
    ),
    (
        [
            "These/DT/det/2 risks/NNS/ROOT/0 :/:/punct/2",
            "High/JJ/amod/2 attrition/NN/ROOT/0",
            "\n/_SP/dep/4 Outdated/JJ/amod/4 test/NN/compound/4 servers/NNS/ROOT/0",
        ],
        [(5, "High attrition"), (5, "Outdated test servers")],
    ),
    (["There/EX/expl/2 is/VBZ/ROOT/0 no/DT/det/4 delay/NN/attr/2"], []),
    (["Changes/NNS/nsubj/2 lead/VBP/ROOT/0 to/IN/prep/2 growth/NN/pobj/3"], []),
]


def load_asset_matcher():
    matcher = Matcher()
    matcher.add_file(ASSETS / "risk.toml")
    matcher.add_file(ASSETS / "criminal.toml")
    return matcher


def build_paper_matcher():
    matcher = Matcher()
    variables = load_asset_matcher().variables | {
        "RIGHT_BOUNDARY": rf"{BOUNDARY}|\bto[ ][^ ]*<VB[A-Z]?>"
    }
    patterns = [
        {"id": i, "main": main, "outer": OUTER.get(i), "scope": "document" if i == 5 else None}
        for i, main in ORIGINAL.items()
    ]
    matcher.add(patterns, variables)
    return matcher


@pytest.mark.parametrize("make_matcher", [build_paper_matcher, load_asset_matcher])
@pytest.mark.parametrize(("sentences", "expected"), CASES)
def test_paper_patterns_examples_extract_expected_mentions(make_matcher, sentences, expected):
    doc = make_parsed_doc(*sentences)
    mentions = [(m.pattern, doc[a:b].text) for m in make_matcher()(doc) for a, b, _ in m.mentions]
    assert mentions == expected
