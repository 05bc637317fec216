"""Read text files, gzipped or not, within size limits. Every reader uses this module."""

import gzip
import io
import json
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple

from ..errors import WeakError

UTF_8 = "utf-8"
OPTIONS_SUFFIX = ".options.json"  # appended to a corpus file's name: its reader options
_MAX_LINE_LENGTH = 32_000_000
_MAX_FILE_SIZE = 1_000_000_000  # decompressed, for formats that can't be streamed
_MAX_COMPRESSION_RATIO = 200  # natural text has about 4
_MIN_SIZE_FOR_RATIO_CHECK = 64_000_000


class MultipleJsonValuesError(WeakError):
    """Data follows the first JSON value, as in JSON Lines."""


class MissingRuleFileError(WeakError):
    """The rule file at `path` does not exist. The workbench offers to create it."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)  # `args` recreates the error in another process
        self.path = path

    def __str__(self) -> str:
        return f"{self.path}: No such file or directory. Create it, or correct `path`."


class EncodingError(WeakError):
    """A file's bytes are not text in the expected encoding."""


class Location(NamedTuple):
    """The position of a record. `line` counts from 1; `item` is for formats without lines."""

    path: Path
    line: int | None = None
    item: str | None = None

    def __str__(self) -> str:
        position = f"line {self.line}" if self.line else self.item
        return f"{self.path}, {position}" if position else str(self.path)


def add_location(error: WeakError, location: Location, doc_id: Any = None) -> WeakError:
    """Prefix a corpus error with its location. If it names an option, say how to set that in a
    project, which passes no reader options."""
    message = f"{location}{'' if doc_id is None else f' (document {doc_id!r})'}: {error}"
    if option := re.search(r"[ `]--([a-z]+(-[a-z]+)?)\b", str(error)):
        name = option[1].replace("-", "_")
        message += f' In a project, write {{"{name}": "..."}} to {location.path}{OPTIONS_SUFFIX}.'
    return WeakError(message)


def get_file_type(path: Path) -> str:
    """Return the lower-cased suffix before any `.gz`: "csv" for `Names.CSV.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix.lstrip(".")


def open_file(path: Path, mode: str, **options: Any) -> IO[Any]:
    """Call `open`, or `gzip.open` if `path` ends with ".gz"."""
    open_function: Any = gzip.open if path.suffix.lower() == ".gz" else open
    return open_function(path, mode, **options)


def _make_encoding_error(path: Path, encoding: str | None, examples: str) -> WeakError:
    return EncodingError(
        f"{path}: the file is not {(encoding or UTF_8).upper()} text. Save it as UTF-8, or give a "
        f"corpus's --encoding, such as {examples}."
    )


def validate_encoding(encoding: str | None) -> None:
    """Raise WeakError if Python has no text codec named `encoding`."""
    try:
        "a".encode(encoding or UTF_8)
    except LookupError:
        raise WeakError(f"There is no encoding {encoding!r}. Try cp1252 or utf-16.") from None


def validate_decompressed_size(
    path: Path, size: int, limit: float = _MAX_FILE_SIZE, max_ratio: int = _MAX_COMPRESSION_RATIO
) -> None:
    """Raise if the decompressed `size` exceeds `limit`, or `max_ratio` times the file's size."""
    if size > limit:
        raise WeakError(f"{path}: more than {limit:,} bytes when decompressed. Split the file.")
    if (
        size > _MIN_SIZE_FOR_RATIO_CHECK
        and path.is_file()
        and size > max_ratio * path.stat().st_size
    ):
        raise WeakError(f"{path}: the compression ratio exceeds the limit of {max_ratio}.")


def read_lines(
    path: Path, encoding: str | None = None, newline: str | None = None
) -> Iterator[str]:
    """Yield the lines of a text file, gzipped or not. `newline` is as in `open`."""
    line_count, rest = 0, ""
    for block in read_blocks(path, encoding or UTF_8, float("inf"), newline):
        # The last line may continue in the next block, even after a CR.
        *lines, rest = io.StringIO(rest + block, newline="").readlines() or [""]
        yield from lines
        line_count += len(lines)
        if len(rest) > _MAX_LINE_LENGTH:
            raise WeakError(
                f"{path}, line {line_count + 1}: over {_MAX_LINE_LENGTH:,} characters long."
            )
    if rest:
        yield rest


def read_blocks(
    path: Path,
    encoding: str | None = None,
    limit: float = _MAX_FILE_SIZE,
    newline: str | None = None,
) -> Iterator[Any]:
    """Yield blocks of bytes, or of text if `encoding` is given, up to `limit` in total."""
    size, mode = 0, "rt" if encoding else "rb"
    try:
        with open_file(path, mode, encoding=encoding, newline=newline) as file:
            while block := file.read(1 << 20):
                # ASCII text in UTF-16 without a byte order mark is also valid UTF-8.
                if encoding and block.count("\0") > len(block) / 100:
                    raise _make_encoding_error(path, encoding, "utf-16-le")
                validate_decompressed_size(path, size + len(block), limit)
                yield block.removeprefix("\ufeff") if encoding and not size else block
                size += len(block)
    except UnicodeError:
        raise _make_encoding_error(path, encoding, "cp1252 or utf-16") from None
    except (OSError, EOFError, zlib.error) as error:
        raise WeakError(f"{path}: {getattr(error, 'strerror', None) or error}.") from None


def read_json(path: Path, encoding: str | None = None) -> Any:
    """Parse a file that holds one JSON value."""
    return _parse_json("".join(read_blocks(path, encoding or UTF_8, _MAX_FILE_SIZE // 4)), path, 1)


def read_json_lines(path: Path, encoding: str | None = None) -> Iterator[tuple[int, Any]]:
    """Yield (line number, record) for each non-blank line."""
    for line_number, line in enumerate(read_lines(path, encoding), 1):
        if line.strip() == "[":
            raise WeakError(
                f"{path}, line {line_number}: this is one JSON list. Name the file .json."
            )
        if line.strip():
            yield line_number, _parse_json(line.rstrip(), path, line_number)


def _parse_json(text: str, path: Path, first_line: int) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        line = first_line + error.lineno - 1
        error_type = MultipleJsonValuesError if error.msg == "Extra data" else WeakError
        raise error_type(f"{path}, line {line}: not valid JSON ({error.msg}).") from None
    except ValueError:
        raise WeakError(f"{path}, line {first_line}: a number has too many digits.") from None
    except RecursionError:
        raise WeakError(f"{path}, line {first_line}: the JSON nests too deeply.") from None
