import random
import re

import pytest
from etf.etf_fixtures import BOUGHT, SLIPPAGE, TABLE_1, make_parsed_doc, make_random_doc
from spacy.tokens import Doc, Span
from spacy.vocab import Vocab

from spacy_weak import WeakError, to_etf
from spacy_weak.etf.explain import indent_etf
from spacy_weak.etf.render import Renderer
from spacy_weak.etf.tags import RELATIONS


def test_to_etf_paper_sentence_equals_table_1():
    assert to_etf(make_parsed_doc(TABLE_1)) == (
        "<SENT><nsubj_arrested><DVP_arrested><DNP_army><ORG><NNP>Indian </NNP><NNP>Army </NNP>"
        "</ORG></DNP_army></nsubj_arrested><VBD>arrested </VBD><dobj_arrested><DNP_terrorists>"
        "<CARDINAL><CD>two </CD></CARDINAL><NNS>terrorists </NNS><prep_of_terrorists><IN>of </IN>"
        "<pobj_of><DNP_outfit><CARDINAL><NNP>Al-Badr </NNP></CARDINAL><NN>terror </NN>"
        "<NN>outfit </NN><RB>namely </RB><appos_outfit><DNP_sheikh><PERSON><NNP>Zahid </NNP>"
        "<NNP>Sheikh </NNP></PERSON><CC>and </CC><DNP_ahanger><PERSON><NNP>Shareefudin </NNP>"
        "<NNP>Ahanger </NNP></PERSON></DNP_ahanger></DNP_sheikh></DNP_outfit></DNP_terrorists>"
        "</appos_outfit></pobj_of></prep_of_terrorists></dobj_arrested><prep_in_arrested>"
        "<IN>in </IN><pobj_in><DNP_connection><NN>connection </NN><prep_with_connection>"
        "<IN>with </IN><pobj_with><DNP_murder><DT>the </DT><NN>murder </NN><prep_of_murder>"
        "<IN>of </IN><pobj_of><DNP_manzoor><NORP><NNP>Danish </NNP></NORP><PERSON>"
        "<NNP>Manzoor </NNP></PERSON></DNP_manzoor></DNP_murder></DNP_connection></pobj_of>"
        "</prep_of_murder></pobj_with></prep_with_connection></pobj_in></prep_in_arrested>"
        "<.>. </.></DVP_arrested></SENT>"
    )


@pytest.mark.parametrize(
    ("english", "universal"),
    [
        (
            SLIPPAGE,
            "Frequent/JJ/amod/2 changes/NNS/nsubj/7 in/IN/case/5 Tech/NNP/compound/5/B-FAC "
            "Stack/NNP/nmod/2/I-FAC might/MD/aux/7 lead/VB/root/0 to/IN/case/10 "
            "delivery/NN/compound/10 slippage/NN/obl/7 ././punct/7",
        ),
        (
            "It/PRP/nsubjpass/3 was/VBD/auxpass/3 sent/VBN/ROOT/0 by/IN/agent/3 Ada/NNP/pobj/4",
            "It/PRP/nsubj:pass/3 was/VBD/aux:pass/3 sent/VBN/root/0 by/IN/case/5 "
            "Ada/NNP/obl:agent/3",
        ),
        (
            "Give/VB/ROOT/0 Ada/NNP/dative/1 no/DT/det/4 tea/NN/dobj/1",
            "Give/VB/root/0 Ada/NNP/iobj/1 no/DT/det/4 tea/NN/obj/1",
        ),
    ],
)
def test_to_etf_universal_dependencies_equal_english(english, universal):
    assert to_etf(make_parsed_doc(universal)) == to_etf(make_parsed_doc(english))


def test_to_etf_german_labels_equal_english():
    sentence = "Ada/NNP/{}/2 kaufte/VBD/ROOT/0 Tee/NN/{}/2 nicht/RB/{}/2"
    german, english = sentence.format("sb", "oa", "ng"), sentence.format("nsubj", "dobj", "neg")
    assert to_etf(make_parsed_doc(german)) == to_etf(make_parsed_doc(english))


def test_to_etf_postposition_and_two_word_preposition_get_tags():
    ago = to_etf(make_parsed_doc("Left/VBD/root/0 years/NNS/obl/1 ago/IN/case/2"))
    assert "<pobj_ago><DNP_years><NNS>years </NNS></DNP_years></pobj_ago><IN>ago " in ago
    because = to_etf(
        make_parsed_doc("Left/VBD/root/0 because/IN/case/4 of/IN/fixed/2 it/PRP/obl/1")
    )
    assert "<prep_because_left><IN>because </IN><IN>of </IN><pobj_because><PRP>it " in because


def test_to_etf_negation_gets_tag():
    doc = make_parsed_doc("is/VBZ/ROOT/0 no/DT/det/3 delay/NN/attr/1 ././punct/1")
    assert "<NEG_delay><DNP_delay><DT>no </DT><NN>delay </NN></DNP_delay></NEG_delay>" in to_etf(
        doc
    )
    doc = make_parsed_doc("Kom/VBD/root/0 ikke/RB/advmod/1")
    assert "NEG" not in to_etf(doc)
    doc[1].set_morph("Polarity=Neg")
    assert to_etf(doc).startswith("<SENT><NEG_kom><DVP_kom>")


@pytest.mark.parametrize(
    ("word", "inner"),
    [("AT&T", "<DNP_at&t><NOUN>AT&T "), ("<", "<DNP_＜><NOUN>＜ "), ("A B", "<DNP_a_b><NOUN>A_B ")],
)
def test_to_etf_delimiters_in_words_are_escaped(word, inner):
    assert inner in to_etf(Doc(Vocab(), [word], pos=["NOUN"], deps=["ROOT"], heads=[0]))


def test_to_etf_empty_doc_is_empty_and_unparsed_doc_raises(nlp):
    assert to_etf(nlp("")) == to_etf(nlp(" \n")) == ""
    with pytest.raises(WeakError, match="needs a dependency parse.*'Not parsed'"):
        to_etf(nlp("Not parsed"))
    with pytest.raises(WeakError, match="nlp"):
        to_etf("a string")


def test_to_etf_relations_select_tags():
    doc = make_parsed_doc(BOUGHT)
    assert re.findall(r"<([a-z]+_\w+)>", to_etf(doc, relations=["compound"])) == ["compound_labs"]
    assert "<dobj_bought>" in to_etf(doc, relations=["obj"])
    with pytest.raises(WeakError, match="neg"):
        to_etf(doc, relations=["neg"])


def test_to_etf_gazetteer_tags_name_source_and_label_per_sentence():
    doc = make_parsed_doc("a/DT/ROOT/0", "b/DT/ROOT/0/B-X c/DT/dep/1")
    doc.spans["firms"] = [Span(doc, 0, 2, "ORG"), Span(doc, 2, 3, "O")]
    assert to_etf(doc, gazetteers=["firms"]) == (
        "<SENT><GAZ_ORG><GAZ_firms><DT>a </DT></GAZ_firms></GAZ_ORG></SENT>"
        "<SENT><X><GAZ_ORG><GAZ_firms><DT>b </DT></GAZ_firms></GAZ_ORG></X><DT>c </DT></SENT>"
    )
    with pytest.raises(WeakError, match="Did you mean 'firms'"):
        to_etf(doc, gazetteers=["firm"])


def escape_text(text):
    return "".join("_" if c.isspace() else {"<": "＜", ">": "＞"}.get(c, c) for c in text)


def get_relation(token):
    names = {"obj": "dobj", "nsubj:pass": "nsubjpass"}
    return names.get(token.dep_, token.dep_.split(":")[0])


def iter_reference_tags(token):
    """Yield (layer, name, token indices) for one token, from spaCy's own tree API."""
    dep, word, head = get_relation(token), token.text.lower(), token.head.text.lower()
    subtree = [t.i for t in token.subtree if not t.is_space]
    if dep in RELATIONS:
        yield 0, f"{dep}_{head}", subtree
    if dep == "prep" or (token.pos_ == "ADP" and dep in ("agent", "dative")):
        yield 0, f"prep_{word}_{head}", subtree
    if any(
        get_relation(c) == "neg"
        or (c.dep_ == "det" and c.text.lower() == "no")
        or (c.dep_ in ("det", "advmod") and "=Neg" in str(c.morph))
        for c in token.children
    ):
        yield 1, f"NEG_{word}", subtree
    if token.pos_ in ("NOUN", "PROPN") and dep not in ("compound", "flat"):
        yield 2, f"DNP_{word}", subtree
    if token.pos_ == "VERB" or (token.pos_ == "AUX" and dep not in ("aux", "cop")):
        yield 2, f"DVP_{word}", subtree


def render_reference_etf(sentence):
    tags = [tag for token in sentence for tag in iter_reference_tags(token)]
    for ent in sentence.doc.ents:
        tags.append((3, ent.label_, [t.i for t in ent if t in sentence and not t.is_space]))
    tags = [
        (layer, min(indices) - max(indices), escape_text(name), indices)
        for layer, name, indices in tags
        if indices
    ]
    tags.sort()
    text = ""
    for token in (token for token in sentence if not token.is_space):
        tag = escape_text(token.tag_ or token.pos_ or "X")
        text += "".join(f"<{name}>" for _, _, name, indices in tags if min(indices) == token.i)
        text += f"<{tag}>{escape_text(token.text)} </{tag}>"
        text += "".join(
            f"</{name}>" for _, _, name, indices in tags[::-1] if max(indices) == token.i
        )
    return text and f"<SENT>{text}</SENT>"


def test_to_etf_random_trees_equal_reference():
    rng, compared_count = random.Random(0), 0
    for _ in range(600):
        doc = make_random_doc(rng)
        etf = to_etf(doc)
        words = [escape_text(token.text) for token in doc if not token.is_space]
        assert re.sub("<[^<>]+>", "", etf).split(" ") == [*words, ""]
        assert sorted(re.findall("<([^/].*?)>", etf)) == sorted(re.findall("</(.*?)>", etf))
        assert re.sub(r"\n *", "", indent_etf(etf)) == etf
        has_case_marker = any(
            t.dep_ == "case" and get_relation(t.head) in ("obl", "nmod") for t in doc
        )
        if not has_case_marker and all(token.head in sent for sent in doc.sents for token in sent):
            assert etf == "".join(map(render_reference_etf, doc.sents))
            compared_count += 1
    assert compared_count > 400


def get_token_indices(doc, view, on):
    """Return the token index of each character of `view.text`, or None outside words."""
    if on == "plain":
        return [
            index
            for token in doc
            for index in [None if token.is_space else token.i] * len(token)
            + [None] * len(token.whitespace_)
        ]
    tokens = [token.i for token in doc if not token.is_space]
    text = re.sub("<[^>]*>", lambda tag: "<" * len(tag[0]), view.text)
    return [None if c in "< " else tokens[text.count(" ", 0, i)] for i, c in enumerate(text)]


@pytest.mark.parametrize("on", ["etf", "plain"])
def test_to_tokens_random_offsets_return_covered_tokens(on):
    rng = random.Random(1)
    for _ in range(150):
        doc = make_random_doc(rng)
        renderer = Renderer(doc, RELATIONS, ())
        view = renderer.render_etf(None) if on == "etf" else renderer.render_plain(None)
        token_indices = get_token_indices(doc, view, on)
        for _ in range(40):
            start = rng.randint(0, len(token_indices))
            end = min(len(token_indices), start + rng.choice([0, 1, 3, 20, 200]))
            inside = [token for token in token_indices[start:end] if token is not None]
            assert view.to_tokens(start, end) == ((inside[0], inside[-1] + 1) if inside else None)
        assert renderer.render_plain(None).text == doc.text
        assert [renderer.render_plain(i).text for i in range(renderer.sentence_count)] == [
            sentence.text for sentence in doc.sents
        ]


def test_to_etf_deep_tree_needs_no_recursion():
    size = 3000
    heads = [0, *range(size - 1)]
    doc = Doc(Vocab(), ["a"] * size, pos=["NOUN"] * size, deps=["conj"] * size, heads=heads)
    assert to_etf(doc).endswith("</NOUN>" + "</DNP_a>" * size + "</SENT>")
