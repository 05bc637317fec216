import gzip

import pytest

from spacy_weak import WeakError
from spacy_weak.matcher.entries import read_entries
from spacy_weak.util.tables import read_cells, read_table


@pytest.fixture
def write_file(tmp_path):
    def write_content(name, content):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return write_content


@pytest.mark.parametrize(
    "name, text",
    [
        ("a.csv", 'id,text\n1,"Hi, all"\n2,Bye\n'),
        ("a.csv", "\ufeffID;Text\r\n1;Hi, all\r\n;\r\n\r\n2;Bye\r\n"),
        ("a.csv", "Texts, May\n\nid\t TEXT \n1\tHi, all\n2\tBye"),
        ("a.csv", 'sep=,\n"id","text",\n1,"Hi, all",\n2,Bye,,\n'),
        ("a.tsv.gz", gzip.compress(b"id\ttext\n1\tHi, all\n2\tBye\n", mtime=0)),
    ],
)
def test_read_table_any_dialect_yields_same_rows(write_file, name, text):
    rows = [row for _, row in read_table(write_file(name, text), ["text"], ["id"])]
    assert rows == [{"id": "1", "text": "Hi, all"}, {"id": "2", "text": "Bye"}]


@pytest.mark.parametrize(
    "text, expected",
    [
        ('id,text\n1," two\nlines ""here"" "\n2,NA\n', [(2, ' two\nlines "here" '), (4, "NA")]),
        ('id\ttext\n1\t"two\nlines"\n', [(2, "two\nlines")]),
        ('id\ttext\n1\t"Hi" she said\n', [(2, '"Hi" she said')]),
        ('id\ttext\n1\t"Hi\n2\tBye"\n', [(2, '"Hi'), (3, 'Bye"')]),
        ('text\nHi, all; bye\n"One, two"\n', [(2, "Hi, all; bye"), (3, "One, two")]),
        ("id,text\n1," + "long " * 50_000, [(2, "long " * 50_000)]),
    ],
    ids=range(6),
)
def test_read_table_quoted_cell_keeps_text(write_file, text, expected):
    rows = read_table(write_file("a.csv", text), ["text"])
    assert [(line, row["text"]) for line, row in rows] == expected


@pytest.mark.parametrize(
    "text, message",
    [
        ("id,texts\n1,a\n", "no header row with the column 'text'. Did you mean 'texts'"),
        ("id,text\n1,a\n2,b, c\n", "line 3: 3 cells"),
        ('id,text\n1,"a\n2,b\n', "line 2: a quoted cell"),
        ("text,Text\na,b\n", "two columns"),
        ("", "no header row"),
    ],
)
def test_read_table_invalid_file_raises(write_file, text, message):
    with pytest.raises(WeakError, match=message):
        list(read_table(write_file("a.csv", text), ["text"]))


def test_read_cells_without_header_yields_rows(write_file):
    rows = read_cells(write_file("a.csv", "good;0,5\n\nbad;-1,5\n"))
    assert list(rows) == [(1, ["good", "0,5"]), (3, ["bad", "-1,5"])]


def test_read_entries_normalizes_labels_to_nfc(write_file):
    path = write_file("a.csv", "text,label\nlatte,caf\u00e9\nmocha,cafe\u0301\n")
    assert {entry.label for entry in read_entries(path, None, "text", "label")} == {"caf\u00e9"}
