"""A server's URL, the credentials that it may receive, and checks that keep them out of configs."""

import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from ..errors import WeakError

OPENAI_KEY_VARIABLE = "OPENAI_API_KEY"
_OPENAI_URL = re.compile(r"https://([a-z0-9-]+\.)?api\.openai\.com(:443)?/")
_OPENAI_HEADERS = {"OpenAI-Organization": "OPENAI_ORG_ID", "OpenAI-Project": "OPENAI_PROJECT_ID"}
_LOOPBACK_HOST = re.compile(r"localhost|127(\.\d+){3}|::1|0\.0\.0\.0")

_RESERVED_FIELDS = {"model", "messages", "stream", "n", "max_tokens", "max_completion_tokens"}
_TRANSPORT_OPTION = re.compile(r"(?i)(.*[-_])?headers|(extra|default)_query")
_CREDENTIAL_NAME = re.compile(
    r"(?i)key|token|auth|.*(authorization|password|secret|credentials?"
    r"|(api|access|secret|subscription|auth|bearer|session|hf)[-_]?(key|token))"
)
_CREDENTIAL_VALUE = re.compile(r"(Bearer |sk-)\S{8}")


@dataclass(frozen=True)
class Endpoint:
    base_url: str
    key_variable: str | None
    timeout: float

    def __post_init__(self) -> None:
        # Neither message repeats the value, which may be a key.
        if not _is_valid_url(self.base_url):
            raise WeakError(
                '`base_url` must be a URL such as "http://localhost:8000/v1", with no password '
                "and no query other than Azure's `?api-version=`. Put the key in an environment "
                "variable, and set `key_variable` to that variable's name."
            )
        if self.key_variable and not re.fullmatch(
            r"[A-Z0-9_]*API_KEY[A-Z0-9_]*", self.key_variable
        ):
            raise WeakError(
                "`key_variable` is not the key, but the name of the environment variable that "
                'holds it. The name must contain "API_KEY", as in "MISTRAL_API_KEY".'
            )

    @property
    def url(self) -> str:
        """The normalized URL of chat completions, which identifies the server in cache keys."""
        parts = urlsplit(self.base_url)
        path = parts.path.rstrip("/").removesuffix("/chat/completions") + "/chat/completions"
        return parts._replace(netloc=parts.netloc.lower(), path=path, fragment="").geturl()

    @property
    def is_local(self) -> bool:
        return bool(_LOOPBACK_HOST.fullmatch(urlsplit(self.base_url).hostname or ""))

    def get_key_variable(self) -> str | None:
        """Return `key_variable`, which has a default only for OpenAI's own servers."""
        return self.key_variable or (OPENAI_KEY_VARIABLE if _OPENAI_URL.match(self.url) else None)

    def read_key(self) -> str:
        """Return the key from the environment, or an empty string."""
        variable = self.get_key_variable()
        key = os.environ.get(variable, "").strip() if variable else ""
        if not (key.isascii() and key.isprintable()):
            raise WeakError(f"{variable} contains characters other than printable ASCII.")
        return key

    def build_headers(self) -> dict[str, str]:
        """Return the authentication headers. OPENAI_* variables apply to OpenAI's servers only."""
        headers = []
        if _OPENAI_URL.match(self.url):
            headers += [(name, os.environ.get(x, "")) for name, x in _OPENAI_HEADERS.items()]
            headers += re.findall(r"(?m)^(.+?):(.*)", os.environ.get("OPENAI_CUSTOM_HEADERS", ""))
        if key := self.read_key():
            headers.append(("Authorization", f"Bearer {key}"))
            if urlsplit(self.base_url).query:  # Azure's versioned API has a header of its own
                headers.append(("api-key", key))
        return {name.strip().lower(): value.strip() for name, value in headers if value.strip()}

    def format_key_hint(self) -> str:
        """Return a sentence on how to give this server a valid key."""
        if variable := self.get_key_variable():
            return f"{'Check' if self.read_key() else 'Set'} the environment variable {variable}."
        return (
            f"No key was sent, since {OPENAI_KEY_VARIABLE} goes only to OpenAI. If this server "
            f'needs one, set `key_variable` to the name of its variable, such as "MISTRAL_API_KEY".'
        )


def _is_valid_url(url: str) -> bool:
    try:
        parts = urlsplit(url)
        has_server = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        return False
    has_valid_query = re.fullmatch(r"(api-version=[\w.-]+)?", parts.query)
    return bool(has_server and has_valid_query) and not (parts.username or parts.password)


def validate_settings(settings: Mapping[str, Any]) -> None:
    """Raise if `settings` has a reserved field or, at any depth, headers or a credential."""
    if reserved := sorted(_RESERVED_FIELDS & settings.keys()):
        raise WeakError(
            f"`settings` can't contain {reserved[0]!r}, which the source sets itself. "
            f"Set the maximum response length with `max_reply_tokens`."
        )
    _reject_credentials("settings", settings)


def _reject_credentials(name: str, value: Any) -> None:
    if _TRANSPORT_OPTION.fullmatch(name) or (
        isinstance(value, str)
        and (_CREDENTIAL_NAME.fullmatch(name) or _CREDENTIAL_VALUE.match(value))
    ):
        raise WeakError(
            f"`settings` can't contain headers or a key, as in {name!r}: it is saved in the config "
            f"and sent in the request body. Put the key in an environment variable, and set "
            f"`key_variable` to that variable's name."
        )
    if isinstance(value, Mapping):
        for child_name, child in value.items():
            _reject_credentials(str(child_name), child)
    elif isinstance(value, list | tuple):
        for child in value:
            _reject_credentials(name, child)


def collapse_dollars(value: Any) -> Any:
    """Replace each run of "$" in a JSON value by one. spaCy doubles them when it saves a config."""
    return json.loads(re.sub(r"\$+", "$", json.dumps(value)))
