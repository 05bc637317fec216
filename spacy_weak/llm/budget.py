"""The cost of a request template across all processes, its limit, and its estimate."""

import json
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from threading import Lock
from typing import NamedTuple

from filelock import FileLock

from ..errors import WeakError
from .prompt import RequestTemplate
from .response import format_error_counts

VERSION = 1
_RECORD_WIDTH = 100  # bytes; one write replaces the record, so a kill can't corrupt it
_thread_lock = Lock()  # faster than polling the file lock


class Cost(NamedTuple):
    calls: int = 0
    tokens: int = 0


class BudgetExceededError(WeakError):
    pass


class Budget:
    """The totals have their own file. In the SQLite store, the two updates for each call would
    each wait for fsync, which limits throughput to a few calls a second."""

    def __init__(self, file: Path, limit: Cost) -> None:
        self.file, self.limit = file, limit

    def read_spent(self) -> Cost:
        content = self.file.read_bytes() if self.file.exists() else b""
        try:
            match json.loads(content) if content else None:
                case None:
                    return Cost()
                case {"version": version, "calls": int(calls), "tokens": int(tokens)}:
                    if version == VERSION:
                        return Cost(calls, tokens)
        except ValueError:
            pass
        raise WeakError(
            f"{self.file} is corrupt, or from a newer release. Delete it to count from zero."
        )

    def get_remaining(self) -> Cost:
        spent, limit = self.read_spent(), self.limit
        return Cost(max(limit.calls - spent.calls, 0), max(limit.tokens - spent.tokens, 0))

    def charge_cost(self, cost: Cost) -> None:
        """Reserve `cost` before a call, so that neither a kill nor a race can exceed the limit."""
        with self._lock_file() as spent:
            if spent.calls + cost.calls > self.limit.calls:
                raise _create_limit_error("max_calls", self.limit.calls, spent)
            if spent.tokens + cost.tokens > self.limit.tokens:
                raise _create_limit_error("max_total_tokens", self.limit.tokens, spent)
            self._write_spent(Cost(spent.calls + cost.calls, spent.tokens + cost.tokens))

    def refund_cost(self, cost: Cost) -> None:
        with self._lock_file() as spent:
            self._write_spent(Cost(spent.calls - cost.calls, spent.tokens - cost.tokens))

    @contextmanager
    def _lock_file(self) -> Iterator[Cost]:
        with _thread_lock, FileLock(self.file.with_suffix(".lock"), poll_interval=0.005):
            yield self.read_spent()

    def _write_spent(self, spent: Cost) -> None:
        record = {"version": VERSION, "calls": spent.calls, "tokens": spent.tokens}
        with self.file.open("r+b" if self.file.exists() else "wb") as file:
            file.write(json.dumps(record).ljust(_RECORD_WIDTH).encode())


def _create_limit_error(setting: str, limit: int, spent: Cost) -> BudgetExceededError:
    return BudgetExceededError(
        f"The next call could exceed `{setting}` = {limit:,}: so far this prompt has used "
        f"{spent.calls:,} calls and {spent.tokens:,} tokens. The responses are cached. "
        f"To continue, raise `{setting}` and run again; `spacy weak estimate` shows the remaining "
        f"cost. To use only the cached responses, set `offline = true`."
    )


@dataclass
class Estimate:
    """The cost of labelling a corpus, estimated without a request."""

    remaining_budget: Cost
    doc_count: int = 0
    selected_count: int = 0
    cached_count: int = 0
    calls: int = 0  # still to make, without retries
    prompt_tokens: int = 0  # approximate
    max_reply_tokens: int = 0
    error_counts: Counter[str] = field(default_factory=Counter)  # of the cached responses

    def add_text(self, text: str, template: RequestTemplate, *, is_cached: bool) -> None:
        """Count a text that is not yet part of this estimate."""
        self.cached_count += is_cached
        if not is_cached:
            self.calls += 1
            self.prompt_tokens += template.estimate_prompt_tokens(text)
            self.max_reply_tokens += template.max_reply_tokens

    def __str__(self) -> str:
        remaining = self.remaining_budget
        is_enough = self.calls <= remaining.calls and self.prompt_tokens <= remaining.tokens
        lines = [
            f"{self.selected_count:,} of {self.doc_count:,} documents are selected, and "
            f"{self.cached_count:,} responses are cached.",
            f"To do: {self.calls:,} calls, with about {self.prompt_tokens:,} tokens of prompts "
            f"and at most {self.max_reply_tokens:,} of responses.",
            f"Left in the budget: {remaining.calls:,} calls and {remaining.tokens:,} tokens."
            + ("" if is_enough else " That is too little: raise the limit, or set `sample`."),
        ]
        return "\n".join([*lines, *format_error_counts(self.error_counts)])
