"""Read CSV and TSV files, detecting the delimiter, the header row and the quoting."""

import csv
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

from ..errors import WeakError, format_suggestion
from .files import get_file_type, read_lines

# Tab comes first so that it wins a tie: a table of one column keeps its commas.
DELIMITERS = "\t;,"
_HEAD_LINE_COUNT = 50
_CODE_FENCE = "```"  # around a table that was copied from a chat
_MAX_CELL_LENGTH = 2**31 - 1
# A spreadsheet evaluates a cell with such a prefix, unless an apostrophe precedes it.
_FORMULA = r"(?='*(?:[\t\r\n]|\s*[=+\-@＝＋－＠]))"

type TableRow = tuple[int, list[str]]
type TableRecord = tuple[int, dict[str, str]]  # a line number, and the cells by column name


def read_table(
    path: Path,
    columns: Sequence[str],
    optional: Sequence[str] = (),
    encoding: str | None = None,
    hint: str = "",
) -> Iterator[TableRecord]:
    """Yield (line number, cells by column name) for each row below the header with `columns`.

    Names match case-insensitively. Keys are spelled as in `columns` and `optional`, and for other
    columns as in the file. `hint` ends the error message for a missing column.
    """
    header_row = find_header(path, columns, encoding)
    if header_row is None:
        raise _make_header_error(path, columns, encoding, hint)
    header_line, delimiter, header = header_row
    canonical_names = {_fold_name(name): name for name in (*optional, *columns)}
    names = [canonical_names.get(_fold_name(name), name.strip()) for name in header]
    for name in canonical_names.values():
        if names.count(name) > 1:
            raise WeakError(f"{path}, line {header_line}: two columns are called {name!r}.")
    for line, cells in _read_rows(path, delimiter, header_line, encoding):
        if any(cell.strip() for cell in cells[len(names) :]):
            raise WeakError(
                f"{path}, line {line}: {len(cells)} cells under a header of {len(names)}. "
                f"Put a cell that holds {delimiter!r} in double quotes."
            )
        cells += [""] * (len(names) - len(cells))
        yield line, {name: cell for name, cell in zip(names, cells, strict=False) if name}


def find_header(
    path: Path, columns: Sequence[str], encoding: str | None = None
) -> tuple[int, str, list[str]] | None:
    """Return (line number, delimiter, cells) of the first row that has all of `columns`."""
    expected = set(map(_fold_name, columns))
    for line_number, line in enumerate(_read_head(path, encoding), 1):
        splits = [(line_number, d, _split_line(line, d)) for d in DELIMITERS]
        if candidates := [split for split in splits if expected <= set(map(_fold_name, split[2]))]:
            return max(candidates, key=lambda split: len(split[2]))
    return None


def read_cells(path: Path) -> Iterator[TableRow]:
    """Yield (line number, cells) for each row of a table that may have no header."""
    lines = [line for line in _read_head(path) if line.strip()]
    # Most rows hold the real delimiter; only a few hold a comma as part of a name.
    frequent = (
        d for d in DELIMITERS if 2 * sum(len(_split_line(x, d)) > 1 for x in lines) > len(lines)
    )
    return _read_rows(path, next(frequent, "," if get_file_type(path) == "csv" else "\t"), 0)


def escape_formula(cell: str) -> str:
    """Prefix an apostrophe to a cell that a spreadsheet would evaluate."""
    return re.sub(f"^{_FORMULA}", "'", cell)


def unescape_formula(cell: str) -> str:
    """Remove the apostrophe that `escape_formula` adds."""
    return re.sub(f"^'{_FORMULA}", "", cell) if cell.startswith("'") else cell


def _fold_name(name: str) -> str:
    return " ".join(name.split()).casefold()


def _read_head(path: Path, encoding: str | None = None) -> list[str]:
    return list(islice(read_lines(path, encoding), _HEAD_LINE_COUNT))


def _split_line(line: str, delimiter: str) -> list[str]:
    csv.field_size_limit(_MAX_CELL_LENGTH)
    return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))


def _make_header_error(
    path: Path, columns: Sequence[str], encoding: str | None, hint: str
) -> WeakError:
    rows = (
        _split_line(line, delimiter)
        for line in _read_head(path, encoding)[:5]
        for delimiter in DELIMITERS
    )
    names = [name.strip()[:40] for name in max(rows, key=len, default=[]) if name.strip()]
    absent = [name for name in columns if _fold_name(name) not in map(_fold_name, names)] or columns
    return WeakError(
        f"{path}: found no header row with the column {absent[0]!r}. "
        f"{format_suggestion(absent[0], names)} {hint}".rstrip()
    )


def _read_rows(
    path: Path, delimiter: str, skip: int, encoding: str | None = None
) -> Iterator[TableRow]:
    literal = delimiter == "\t" and not _uses_quoting(path, skip, encoding)
    records = _parse_rows(
        path, delimiter, skip, csv.QUOTE_NONE if literal else csv.QUOTE_MINIMAL, encoding
    )
    return (row for row in records if "".join(row[1]).strip() not in ("", _CODE_FENCE))


def _parse_rows(
    path: Path, delimiter: str, skip: int, quoting: int, encoding: str | None
) -> Iterator[TableRow]:
    lines = islice(read_lines(path, encoding, newline=""), skip, None)  # offsets count a CR too
    reader = csv.reader(lines, delimiter=delimiter, quoting=quoting, strict=True)  # type: ignore[arg-type]
    line = skip + 1
    try:
        for cells in reader:
            yield line, cells
            line = skip + reader.line_num + 1
    except csv.Error as error:
        raise WeakError(
            f"{path}, line {line}: a quoted cell is not closed properly ({error}). "
            f'Inside quotes, write a quote as "".'
        ) from error


def _uses_quoting(path: Path, skip: int, encoding: str | None) -> bool:
    """Return True if a TSV file quotes its cells, as spreadsheets do and most programs don't."""
    try:
        for _, cells in _parse_rows(path, "\t", skip, csv.QUOTE_MINIMAL, encoding):
            lines = re.split(r"\r\n?|\n", "\t".join(cells))
            tabs = {line.count("\t") for line in lines if line}
            if len(lines) > 1 and tabs == {len(cells) - 1} != {0}:
                return False  # two unrelated quotes, with whole rows between them
    except WeakError as error:
        if isinstance(error.__cause__, csv.Error):
            return False
        raise
    return True
