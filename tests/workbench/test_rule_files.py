"""Editing a rule preserves the rest of its file."""

import os
from dataclasses import replace

import pytest
import spacy

from spacy_weak import WeakError
from spacy_weak.workbench.editors.labeller_files import find_rule_files
from spacy_weak.workbench.editors.rule_files import Rule, SavedEdit

pytestmark = pytest.mark.usefixtures("plain_tokenizer")

OSLO, BERGEN = Rule("Oslo", "LOC"), Rule("Bergen", "LOC")
TOML = """# Top
[variables]
V = 'a'

# First
[[patterns]]
id = 1
main = '(?P<A>a)'  # why
examples = [
  "[a](A)",
]

# Second
[[patterns]]
id = 2
outer = '(?P<select>b)'
main = '(?P<B>b)'
"""
A, B = Rule("(?P<A>a)", id=1, examples=("[a](A)",)), Rule("(?P<B>b)", outer="(?P<select>b)", id=2)


def open_rule_file(path, content, factory="weak_gazetteer", **settings):
    if content is not None:
        path.write_bytes(content.encode())
    nlp = spacy.blank("en")
    nlp.add_pipe(factory, "source")
    nlp.config["initialize"]["components"]["source"] = {"path": str(path), **settings}
    (rule_file,) = find_rule_files(nlp)
    return rule_file


def edit_rule(path, content, old, new, *args, **settings):
    rule_file = open_rule_file(path, content, *args, **settings)
    return rule_file.prepare_edit(old, new and rule_file.normalize_rule(new))


LIST = "a.txt", {"label": "LOC"}
TABLE = 'Title\nLabel;Note;Name\n{};"a\nb";{}\nLOC;;Rome\n'
RECORD = '{"id": 7, "Text": "Oslo", "label": "LOC"}\n'
CSV, TSV = "text,label,note\nOslo,LOC\n", "text\tlabel\nOslo\tLOC\n"


@pytest.mark.parametrize(
    "name, settings, before, old, new, after",
    [
        (*LIST, "\ufeff# A\r\n\r\nOslo", None, BERGEN, "\ufeff# A\r\n\r\nOslo\r\nBergen\r\n"),
        (*LIST, "Oslo  # why\nRome\n", OSLO, BERGEN, "Bergen  # why\nRome\n"),
        (*LIST, "# A\nOslo\nRome\n", OSLO, None, "# A\nRome\n"),
        (*LIST, "Oslo\n", None, Rule("# 1\n # C#"), "Oslo\n\\# 1 \\# C#\n"),
        ("a.csv", {}, TABLE.format("LOC", "Oslo"), OSLO, Rule(";", "O"), TABLE.format("O", '";"')),
        ("a.csv", {}, CSV, None, BERGEN, CSV + "Bergen,LOC,\n"),
        ("a.csv", {"column": 1}, "Oslo;LOC\n", None, BERGEN, "Oslo;LOC\nBergen;LOC\n"),
        ("a.tsv", {}, TSV, None, Rule('a "b"', "O"), TSV + 'a "b"\tO\n'),
        (*LIST, None, None, OSLO, "Oslo\n"),
        (*LIST, "# A\nOslo\n", OSLO, None, "# A\n"),
        ("a.csv", {}, None, None, OSLO, "text,label\nOslo,LOC\n"),
        ("a.csv", {"column": "name", "label": "LOC"}, "", None, OSLO, "name\nOslo\n"),
        ("a.csv", {"column": 2}, "", None, OSLO, ",Oslo,LOC\n"),
        ("a.csv", {}, "label;text\n", None, OSLO, "label;text\nLOC;Oslo\n"),
        ("a.csv", {}, CSV, OSLO, None, "text,label,note\n"),
        ("a.csv", {}, CSV, None, Rule("=1+1", "O"), CSV + "'=1+1,O,\n"),
        ("a.csv", {}, CSV, None, Rule("'@support", "O"), CSV + "''@support,O,\n"),
        ("a.tsv", {}, TSV, None, Rule("+47 555", "O"), TSV + "'+47 555\tO\n"),
        ("a.jsonl", {}, RECORD, OSLO, BERGEN, RECORD.replace("Oslo", "Bergen")),
    ],
)
def test_word_list_edit_preserves_other_content(tmp_path, name, settings, before, old, new, after):
    edit_rule(tmp_path / name, before, old, new, **settings).save()
    assert (tmp_path / name).read_bytes().decode() == after
    assert os.listdir(tmp_path) == [name]


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    "old, new, after",
    [
        (None, Rule(r"(?P<C>\d's)"), TOML + '\n[[patterns]]\nid = 3\nmain = "(?P<C>\\\\d\'s)"\n'),
        (A, replace(A, pattern=r"(?P<A>\d)"), TOML.replace("(?P<A>a)", r"(?P<A>\d)")),
        (
            B,
            replace(B, counter_examples=("c", "d")),
            TOML + 'counter_examples = [\n    "c",\n    "d",\n]\n',
        ),
        (B, Rule(B.pattern, id=2), TOML.replace("outer = '(?P<select>b)'\n", "")),
        (A, None, TOML[: TOML.index("[[patterns]]")] + TOML[TOML.index("\n# Second") :]),
    ],
)
def test_etf_edit_preserves_other_content(tmp_path, old, new, after, newline):
    file = edit_rule(tmp_path / "a.toml", TOML.replace("\n", newline), old, new, "weak_etf_matcher")
    assert file.to_bytes().decode() == after.replace("\n", newline)


@pytest.mark.parametrize(
    "pattern, expected",
    [("a ", "a[ ]"), (" a", "[ ]a"), ("a\\ ", "a[ ]"), ("a\\\\ ", "a\\\\[ ]"), ("a b\n", "a b")],
)
def test_regex_edit_edge_space_is_preserved(tmp_path, pattern, expected):
    file = edit_rule(tmp_path / "a.txt", "", None, Rule(pattern), "weak_regex", label="X")
    assert file.lines == [expected + "\n"]


@pytest.mark.parametrize(
    "name, factory, content, old, later",
    [
        ("a.toml", "weak_etf_matcher", TOML, A, "# Later\n"),
        ("a.toml", "weak_etf_matcher", TOML, B, ""),
        ("a.csv", "weak_gazetteer", TABLE.format("LOC", "Oslo"), OSLO, "LOC;;Lima\n"),
        ("a.jsonl", "weak_gazetteer", RECORD, OSLO, RECORD.replace("Oslo", "Lima")),
    ],
)
def test_prepare_undo_after_deletion_restores_lines(tmp_path, name, factory, content, old, later):
    rule_file = open_rule_file(tmp_path / name, content, factory)
    file = rule_file.prepare_edit(old, None)
    rule_file.path.write_bytes(file.to_bytes() + later.encode())
    undone = rule_file.prepare_undo(SavedEdit(old, None, file.compute_patch()))
    assert undone.to_bytes().decode() == content + later


def test_prepare_undo_after_external_edit_of_rule_raises(tmp_path):
    rule_file = open_rule_file(tmp_path / "a.txt", "Oslo\n", label="LOC")
    edit = SavedEdit(None, BERGEN, rule_file.prepare_edit(None, BERGEN).compute_patch())
    rule_file.path.write_text("Oslo\nBergen  # checked\n")
    with pytest.raises(WeakError, match="have changed"):
        rule_file.prepare_undo(edit)


def test_prepare_edit_without_round_trip_raises(tmp_path):
    with pytest.raises(WeakError, match="can't hold this rule"):
        edit_rule(tmp_path / "a.txt", "a\n", None, Rule("b\nc"), "weak_regex", label="X")


def test_save_after_external_edit_raises(tmp_path):
    file = edit_rule(tmp_path / "a.txt", "Oslo\n", None, BERGEN, label="LOC")
    file.path.write_text("Rome\n")
    with pytest.raises(WeakError, match="changed elsewhere"):
        file.save()
    assert file.path.read_text() == "Rome\n"
    assert os.listdir(tmp_path) == ["a.txt"]


def test_save_through_symlink_preserves_link_and_mode(tmp_path):
    (real := tmp_path / "real.txt").write_text("Oslo\n")
    real.chmod(0o640)
    (tmp_path / "a.txt").symlink_to(real)
    edit_rule(tmp_path / "a.txt", None, None, BERGEN, label="LOC").save()
    assert (real.read_text(), real.stat().st_mode & 0o777) == ("Oslo\nBergen\n", 0o640)
