import copy
import gzip
import random

import pytest
import spacy
from spacy.tokens import Doc
from spacy.util import compile_suffix_regex

from spacy_weak import WeakError
from spacy_weak.matcher.overlaps import drop_overlaps
from spacy_weak.matcher.phrases import PhraseIndex


def test_gazetteer_repeated_entry_matches_each_occurrence(add_source):
    get_votes = add_source("weak_gazetteer", {"PER": ["Maria"]})
    assert get_votes("Maria Lopez met Maria.") == ["Maria/PER"] * 2
    assert get_votes("maria") == get_votes("") == []


@pytest.mark.fresh_vocab
def test_gazetteer_entries_are_split_by_pipeline_tokenizer(nlp, add_source):
    nlp.tokenizer.add_special_case("gimme", [{"ORTH": "gim"}, {"ORTH": "me"}])
    entries = ["Ada Quill", "Yahoo!", "a b c d e f g h i j k", "gimme", "PERSON"]
    get_votes = add_source("weak_gazetteer", {"X": [*entries, ["B", "52"], " "]})
    assert get_votes(" , ".join([*entries, "B 52"])) == [f"{x}/X" for x in [*entries, "B 52"]]


@pytest.mark.fresh_vocab
def test_gazetteer_long_list_matches_without_growing_vocab(nlp, add_source):
    get_votes = add_source(
        "weak_gazetteer", {"X": [*(f"name{i}" for i in range(3000)), "Zorp's U.S. (Ltd)"]}
    )
    assert "name2999" not in nlp.vocab.strings
    assert get_votes("name2999 Zorp's U.S. (Ltd)") == ["name2999/X", "Zorp's U.S. (Ltd)/X"]


def test_gazetteer_case_insensitive_matches_across_line_break(add_source):
    get_votes = add_source(
        "weak_gazetteer", {"X": ["eBay", "New York", "St. Louis"]}, case_sensitive=False
    )
    assert get_votes("ebay New\nYork st. louis") == ["ebay/X", "New\nYork/X", "st. louis/X"]
    assert get_votes("New\n\nYork") == []


def test_gazetteer_overlap_keeps_longest_with_all_labels(add_source):
    entries = {"ORG": ["Oslo Bank"], "FAC": ["Oslo Bank"], "GPE": ["Oslo"]}
    assert add_source("weak_gazetteer", entries)("Oslo Bank") == ["Oslo Bank/FAC", "Oslo Bank/ORG"]
    assert "Oslo/GPE" in add_source("weak_gazetteer", entries, overlaps=True)("Oslo Bank")


def test_gazetteer_excluded_match_lets_shorter_one_vote(add_source):
    banks = add_source("weak_gazetteer", {"X": ["Bank"]}).source.name
    get_votes = add_source(
        "weak_gazetteer", {"ORG": ["Oslo Bank"], "GPE": ["Oslo"]}, exclude=[banks]
    )
    assert get_votes("Oslo Bank") == ["Oslo/GPE"]


def test_gazetteer_extent_votes_on_sentence_or_document(nlp, add_source):
    get_sentence_votes = add_source("weak_gazetteer", {"SPAM": ["win"]}, extent="sentence")
    with pytest.raises(WeakError, match="sentencizer"):
        get_sentence_votes("You win.")
    nlp.add_pipe("sentencizer", first=True)
    assert get_sentence_votes("Hi. You win, win. Bye.") == ["You win, win./SPAM"]
    assert add_source("weak_gazetteer", {"SPAM": ["win"]}, extent="document")("Hi. I win") == [
        "Hi. I win/SPAM"
    ]


def test_gazetteer_lemmas_match_or_raise_without_lemmatizer(add_source, parse_markup):
    get_votes = add_source(
        "weak_gazetteer", {"X": ["field mouse"]}, lemmas=True, case_sensitive=False
    )
    assert get_votes(parse_markup("Field mice", lemmas=["Field", "mouse"])) == ["Field mice/X"]
    with pytest.raises(WeakError, match="lemmatizer"):
        get_votes("Field mice")


@pytest.mark.parametrize(
    "name, text, settings",
    [
        ("a.txt", "\ufeffOslo \r\n\r\nLa Paz\r\n", {"label": "GPE"}),
        ("a.txt.gz", gzip.compress(b"Oslo\nLa Paz", mtime=0), {"label": "GPE"}),
        ("a.csv", "Cities\nLabel;Name\nGPE;Oslo\nGPE; La Paz\n", {}),
        ("a.csv", "code,City\n1,Oslo\n2,La Paz\n3,\n", {"column": "city", "label": "GPE"}),
        ("a.tsv", "Oslo\tGPE\nLa Paz\tGPE\n", {"column": 1}),
        ("a.json", '{"GPE": ["Oslo", ["La", "Paz"]]}', {}),
        ("a.json", '["Oslo", "La Paz"]', {"label": "GPE"}),
        (
            "a.jsonl",
            '{"label": "GPE", "pattern": "Oslo", "id": "1"}\n'
            '{"label": "GPE", "pattern": [{"LOWER": "la"}, {"IS_TITLE": true}]}\n',
            {},
        ),
    ],
)
def test_gazetteer_any_file_format_survives_saving(
    nlp, get_vote_texts, write_file, tmp_path, name, text, settings
):
    file = write_file(name, text)
    nlp.add_pipe("weak_gazetteer", name="g")
    nlp.config["initialize"]["components"]["g"] = {"path": str(file), **settings}
    nlp.initialize()
    nlp.to_disk(tmp_path / "saved")
    file.unlink()
    assert get_vote_texts(spacy.load(tmp_path / "saved")("Oslo, La Paz"), "g") == [
        "Oslo/GPE",
        "La Paz/GPE",
    ]


@pytest.mark.parametrize(
    "name, text, message",
    [
        ("a.txt", "\nOslo\n", "a.txt, line 2: the entry has no label"),
        ("a.txt", "Oslo\tGPE\n", "line 1: a list has no tabs"),
        ("a.csv", "Oslo,GPE\n", "Set `column`"),
        ("a.csv", "name,label\nOslo,GPE\nLima,\n", "line 3: the entry has no label"),
        ("a.csv", "name,label\nOslo,GPE\nLima,Gpe.\n", "line 3: the label 'Gpe.' is spelt 'GPE'"),
        ("a.json", '{"GPE": "Oslo"}', "expected a list"),
        ("a.jsonl", '{"label": "A", "pattern": 3}', "line 1: 3 is neither"),
        ("a.jsonl", '{"label": "A", "pattern": [{"LOWR": "a"}]}', "line 1: not a valid pattern"),
    ],
)
def test_add_file_invalid_file_raises(add_source, write_file, name, text, message):
    with pytest.raises(WeakError, match=message):
        add_source("weak_gazetteer").source.add_file(write_file(name, text))


def test_from_bytes_changed_case_sensitive_raises(add_source):
    saved = add_source("weak_gazetteer", {"X": ["Oslo"]}).source.to_bytes()
    with pytest.raises(WeakError, match="case_sensitive"):
        add_source("weak_gazetteer", case_sensitive=False).source.from_bytes(saved)


def test_gazetteer_without_entries_raises(add_source):
    with pytest.raises(WeakError, match="add_entries"):
        add_source("weak_gazetteer")("Oslo")


@pytest.mark.parametrize("seed", range(5))
def test_phrase_index_random_entries_match_brute_force(nlp, seed):
    rng = random.Random(seed)
    words = ["a", "b", "c", "X", "det"]  # the last two are symbols, with small ids
    entries = {
        (tuple(rng.choices(words, k=rng.randint(1, 4))), rng.choice("PQ")) for _ in range(30)
    }
    index = PhraseIndex(nlp, case_sensitive=True)
    tagged_entries = [(" ".join(entry), tag) for entry, tag in sorted(entries)]
    index.add(tagged_entries[:15])
    index.add(tagged_entries[10:])
    texts = [rng.choices(words, k=size) for size in (0, 1, 7, 0, 700, 30)]
    expected = [
        [
            (start, start + size, tag)
            for start in range(len(text))
            for size in range(1, min(4, len(text) - start) + 1)
            for tag in "PQ"
            if (tuple(text[start : start + size]), tag) in entries
        ]
        for text in texts
    ]
    docs = [Doc(nlp.vocab, words=text) for text in texts]
    assert list(map(sorted, index.search(docs))) == expected
    assert [sorted(*index.search([doc])) for doc in docs] == expected
    for matches in expected:
        selected, covered = [], set()
        for start, end, _ in sorted(matches, key=lambda match: (match[0] - match[1], match[0])):
            if covered.isdisjoint(range(start, end)):
                selected.append((start, end))
                covered.update(range(start, end))
        assert drop_overlaps(matches) == [match for match in matches if match[:2] in selected]


@pytest.mark.parametrize(
    "name, text",
    [
        ("a.txt", "# Nordic cities\n#\n  ## More\nOslo  # … in Oslo,\tsay\n#metoo\nC#\nApt \\# 5"),
        ("a.csv", "Keyword,Label\n# Nordic cities\nOslo,X\n#metoo,X\nC#,X\nApt # 5,X\n"),
        ("a.csv", "City,Label\nOslo,X\n#metoo,X\nC#,X\nApt # 5,X\n"),
        ("a.csv", "# A\nTerms;Category;Context\nOslo;X;in Oslo\n#metoo;X\nC#;X\nApt \\# 5;X\n"),
    ],
)
def test_add_file_skips_comments_and_headers(add_source, write_file, name, text):
    get_votes = add_source("weak_gazetteer")
    get_votes.source.add_file(write_file(name, text), "X" if name == "a.txt" else None)
    vote_texts = get_votes("# Nordic cities ## More Oslo #metoo C# Apt # 5")
    assert vote_texts == ["Oslo/X", "#metoo/X", "C#/X", "Apt # 5/X"]


def test_add_file_header_name_after_title_rows_raises(add_source, write_file):
    with pytest.raises(WeakError, match="Set `column`"):
        add_source("weak_gazetteer").source.add_file(
            write_file("a.csv", "a\nb\nc\nd\ne\nf\nname\ng\n"), "X"
        )


def test_add_file_regex_keeps_trailing_hash(add_source, write_file):
    get_votes = add_source("weak_regex")
    get_votes.source.add_file(write_file("a.txt", "# Tickets (new\nIssue # \\d+\n"), "X")
    assert get_votes("Issue # 12") == ["Issue # 12/X"]


def test_drop_overlaps_span_inside_dropped_span_is_kept():
    assert drop_overlaps([(0, 3, "A"), (1, 2, "B"), (2, 7, "C")]) == [(1, 2, "B"), (2, 7, "C")]


def test_gazetteer_batch_matches_do_not_cross_docs(nlp, add_source, get_vote_texts):
    source = add_source("weak_gazetteer", {"X": ["New York", "can", "Café"]}).source
    docs = [*map(nlp.make_doc, ["New", "York can", "not", "", " "]), spacy.blank("de")("Café")]
    vote_texts = [get_vote_texts(doc, source.name) for doc in source.pipe(docs)]
    assert vote_texts == [[], ["can/X"], [], [], [], ["Café/X"]]


@pytest.mark.parametrize("case_sensitive", [True, False])
def test_phrase_index_prefiltered_batch_matches_single_docs(nlp, case_sensitive):
    rng = random.Random(0)
    words = [
        "a",
        "A",
        "b",
        "can",
        "not",
        "cannot",
        "don't",
        "U.S.",
        "5",
        "5km",
        "a/b",
        ":(",
        ".",
        "-",
        "é",
        "a\u200bb",
    ]
    index = PhraseIndex(nlp, case_sensitive=case_sensitive)
    index.add((" ".join(rng.choices(words, k=rng.randint(1, 3))), "X") for _ in range(40))
    texts = (" ".join(rng.choices([*words, "\n", "\n\n"], k=size % 12)) for size in range(300))
    docs = list(map(nlp.make_doc, texts))
    expected = [next(index.search([doc])) for doc in docs]
    assert sum(map(len, expected)) > 100
    assert list(index.search(docs)) == expected


def test_phrase_index_add_after_search_finds_new_entries(nlp):
    index, docs = PhraseIndex(nlp, case_sensitive=True), [nlp.make_doc("Oslo Bank")]
    index.add([("Bank", "X")])
    assert list(index.search(docs)) == [[(1, 2, "X")]]
    index.add([("Oslo", "Y")])
    assert list(copy.copy(index).search(docs)) == [[(0, 1, "Y"), (1, 2, "X")]]
    assert list(index.search(docs)) == [[(0, 1, "Y"), (1, 2, "X")]]


@pytest.mark.parametrize(
    "language, suffixes, entry", [("xx", ["gate"], "Watergate"), ("ms", None, "RMX")]
)
def test_phrase_index_affix_of_letters_matches_split_entry(language, suffixes, entry):
    nlp = spacy.blank(language)
    if suffixes:
        nlp.tokenizer.suffix_search = compile_suffix_regex(suffixes).search
    index = PhraseIndex(nlp, case_sensitive=True)
    index.add([(entry, "X")])
    assert list(index.search([nlp.make_doc(entry)])) == [[(0, 2, "X")]]
