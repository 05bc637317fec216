"""The responses for one request template and server, shared by threads and processes."""

from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path
from threading import Lock
from typing import Any

from filelock import FileLock

from ..errors import WeakError
from ..util.cache import DiskCache, hash_values
from .budget import Budget, Cost
from .prompt import RequestTemplate
from .response import CUT_OFF, Response


class ResponseCache:
    """`path` is a directory or, if it is an existing file, the store itself.

    An entry is `[content, error, max_reply_tokens]`. Legacy entries, from release 0.3, have the
    same form, but no server in their keys.
    """

    def __init__(self, path: Path, template: RequestTemplate, url: str, limit: Cost) -> None:
        self.store = DiskCache(path if path.is_file() else path / "answers.sqlite")
        self.directory = Path(f"{path}.d") if path.is_file() else path
        self.template, self.url = template, url
        self.budget = Budget(self.directory / "spent" / f"{template.fingerprint}.json", limit)
        self._prefix = hash_values(template.fingerprint, url)
        self._pending_writes: list[tuple[str, Any]] = []
        self._store_lock = Lock()  # faster than SQLite's busy handler, which polls

    def get_responses(self, texts: Iterable[str]) -> dict[str, Response]:
        """Return the cached responses, except those cut off at a lower `max_reply_tokens`."""
        return self._read_entries(self._prefix, texts)

    def split_cached(
        self, texts: Collection[str], *, dry_run: bool
    ) -> tuple[dict[str, Response], list[str]]:
        """Return the cached responses, legacy entries included, and the texts that have none."""
        responses = self.get_responses(texts)
        if missing := [text for text in dict.fromkeys(texts) if text not in responses]:
            responses |= self._read_legacy_entries(missing, dry_run)
        return responses, [text for text in missing if text not in responses]

    def _read_legacy_entries(self, texts: list[str], dry_run: bool) -> dict[str, Response]:
        """Return the legacy entries that are not failures, if they belong to this server.

        They are assigned to the first server that reads them outside a dry run.
        """
        prompt, responses = self.template.prompt, dict[str, Response]()
        # Release 0.3 hashed `settings` with each "$" doubled for each save of the pipeline.
        for prefix in {self.template.compute_fingerprint(count) for count in (1, 2, 4, 8)}:
            entries, server_key = self._read_entries(prefix, texts), f"server:{prefix}"
            if entries and not dry_run and not self.store.get([server_key]):
                with suppress(WeakError):  # the cache may be read-only
                    self.store.put({server_key: hash_values(self.url)})
            if entries and self.store.get([server_key]).get(server_key) in (
                None,
                hash_values(self.url),
            ):
                responses |= {text: x for text, x in entries.items() if not prompt.is_failure(x)}
        return responses

    def put_response(self, text: str, response: Response) -> None:
        """Store a response. One transaction writes the responses of all waiting threads."""
        entry = [response.content, response.error, self.template.max_reply_tokens]
        self._pending_writes.append((self._compute_key(self._prefix, text), entry))
        with self._store_lock:
            if pending := self._pending_writes.copy():
                self.store.put(dict(pending))
                del self._pending_writes[: len(pending)]

    def lock_text(self, text: str) -> FileLock:
        """Return the lock that keeps other processes from paying for `text` at the same time.

        The system releases it after a kill. Texts share 4,096 lock files, which are not deleted.
        """
        return FileLock(self.directory / "locks" / self._compute_key(self._prefix, text)[:3])

    def _compute_key(self, prefix: str, text: str) -> str:
        return hash_values(prefix, self.template.prompt.build_messages(text)[-1])

    def _read_entries(self, prefix: str, texts: Iterable[str]) -> dict[str, Response]:
        text_by_key = {self._compute_key(prefix, text): text for text in texts}
        with self._store_lock:
            entries = self.store.get(text_by_key)
        return {
            text_by_key[key]: Response(content, error)
            for key, (content, error, max_reply_tokens) in entries.items()
            if error != CUT_OFF or max_reply_tokens >= self.template.max_reply_tokens
        }
