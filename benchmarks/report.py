"""Timing and tables, for the benchmarks of the label models and the commands."""

import argparse
import contextlib
import gc
import io
import time
from pathlib import Path


def make_parser(description: str) -> argparse.ArgumentParser:
    """Return a parser with the option --data."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data", type=Path, required=True, help="the directory of public data")
    return parser


def measure_cpu_time(function, *arguments):
    """Call `function` with its output suppressed. Return the CPU seconds and the result."""
    gc.collect()
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        start = time.process_time()
        result = function(*arguments)
        return time.process_time() - start, result


def print_table(rows: dict[str, dict], digits: int = 1, mean: bool = False) -> None:
    """Print rows of named values as a Markdown table."""
    columns = list(dict.fromkeys(column for row in rows.values() for column in row))
    print("\n| | " + " | ".join(columns + ["mean"] * mean) + " |")
    print("|---" * (len(columns) + 1 + mean) + "|")
    for name, row in rows.items():
        values = [row.get(column, "") for column in columns]
        values += [sum(row.values()) / len(row)] if mean else []
        cells = (value if isinstance(value, str) else f"{value:,.{digits}f}" for value in values)
        print(f"| {name} | " + " | ".join(cells) + " |", flush=True)
