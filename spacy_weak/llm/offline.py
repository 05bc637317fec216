"""Offline mode, in which no `weak_llm` source sends a request."""

import os
from contextvars import ContextVar

# Unlike the environment, a context variable is private to one thread of a Dask worker.
force_offline = ContextVar("force_offline", default=False)


def is_offline() -> bool:
    """Return whether `force_offline` or the environment variable SPACY_WEAK_OFFLINE is set."""
    return force_offline.get() or bool(os.environ.get("SPACY_WEAK_OFFLINE"))
