"""An HTTP client for OpenAI's chat protocol, in which providers report failures differently.

It doesn't use the `openai` package, which adds headers from OPENAI_* variables for any server.
"""

import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any, NamedTuple

lazy import httpx2

from ..errors import WeakError, import_extra
from .endpoint import Endpoint
from .response import CUT_OFF, FAILED, REFUSED, UNREADABLE, Response

_MAX_CONTENT_LENGTH = 1_000_000  # characters
_FINISH_REASON_ERRORS = {
    REFUSED: "filter|refus|safety|sensitive|recitation|prohibited|blocklist|guardrail|spii",
    CUT_OFF: "length|max_.*tokens|context_window",
    FAILED: "error|abort|cancel|insufficient|time_?out|fail|interrupt|overload",
}
_NORMAL_FINISH_REASON = re.compile("stop|eos|end_turn|complete")
_CONNECT_TIMEOUT_SECONDS = 10
_MIN_KEY_LENGTH = 9  # a shorter key is a placeholder, such as "none", and may occur in a text
# Some servers report an unsupported feature or an oversized prompt with status 500.
_REJECTION_MESSAGE = re.compile(
    r"(?i)response_format|json_schema|system (role|message|prompt)|role\W+system"
    r"|roles must alternate|context (length|size|window)"
)


class RejectedError(Exception):
    """The server rejects the request, because of either its text or its parameters."""


class TransientError(Exception):
    """A retry may succeed. `retry_after` is the delay in seconds that the server asks for."""

    def __init__(self, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class UnreachableError(TransientError):
    """No connection was established."""


class RateLimitError(TransientError):
    """The server returned status 429."""


class Completion(NamedTuple):
    response: Response
    is_finished: bool  # whether the finish reason confirms that the model ended its output
    prompt_tokens: int  # 0 if the server doesn't report it
    total_tokens: int


def parse_completion(body: dict[str, Any]) -> Completion:
    """Return the first choice and the usage. The response's error is FAILED if it is transient."""
    match body:
        case {"choices": [dict(choice), *_]} if not (body.get("error") or choice.get("error")):
            finish_reason = str(choice.get("finish_reason")).lower()
            response = _parse_message(choice.get("message"), finish_reason)
        case _:
            finish_reason, response = "", Response(error=FAILED)
    return Completion(
        response,
        is_finished=bool(response.error or _NORMAL_FINISH_REASON.match(finish_reason)),
        prompt_tokens=_get_token_count(body, "prompt_tokens"),
        total_tokens=_get_token_count(body, "total_tokens"),
    )


def _parse_message(message: Any, finish_reason: str) -> Response:
    for error, pattern in _FINISH_REASON_ERRORS.items():
        if re.search(pattern, finish_reason):
            return Response(error=error)
    match message:
        case {"refusal": str(refusal)} if refusal:
            return Response(error=REFUSED)
        case {"content": str(content)}:
            pass
        case {"content": list(blocks)}:
            content = "".join(str(x.get("text", "")) for x in blocks if isinstance(x, dict))
        case dict():
            content = ""
        case _:
            return Response(error=FAILED)
    if len(content) > _MAX_CONTENT_LENGTH:
        return Response(error=UNREADABLE)
    return Response(content.encode(errors="replace").decode())


def _get_token_count(body: dict[str, Any], name: str) -> int:
    count = usage.get(name) if isinstance(usage := body.get("usage"), dict) else None
    return count if isinstance(count, int) and 0 < count < 2**32 else 0


class ChatClient:
    """A thread-safe client. It redacts the key from everything that it returns or raises."""

    def __init__(self, endpoint: Endpoint) -> None:
        import_extra("httpx2", "llm")
        self.endpoint, self._key = endpoint, endpoint.read_key()
        # Texts go to the configured URL only: no redirects, and no proxy for a local server.
        self._client = httpx2.Client(
            headers=endpoint.build_headers(),
            timeout=httpx2.Timeout(endpoint.timeout, connect=_CONNECT_TIMEOUT_SECONDS),
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=None),
            follow_redirects=False,
            trust_env=not endpoint.is_local,
        )

    def close(self) -> None:
        self._client.close()

    def send_request(self, request: Mapping[str, Any]) -> Completion:
        """Raise RejectedError, TransientError or, if no request can succeed, WeakError."""
        try:
            response = self._client.post(self.endpoint.url, json=request)
        except httpx2.RequestError as error:
            is_unreachable = isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout)
            error_type = UnreachableError if is_unreachable else TransientError
            failure: Exception = error_type(self._format_excerpt(repr(error)))
        else:
            if response.is_success:
                return self._parse_body(response)
            failure = self._create_status_error(response, request["model"])
        raise failure  # outside `except`, so that no chained exception references the headers

    def _create_status_error(self, response: httpx2.Response, model: str) -> Exception:
        status, base_url = response.status_code, self.endpoint.base_url
        detail = f"status {status}, {self._format_excerpt(response.text)}"
        if status == 401:
            hint = self.endpoint.format_key_hint()
            return WeakError(f"{base_url} refuses the key ({detail}). {hint}")
        if status == 402 or (status == 429 and "insufficient_quota" in response.text):
            return WeakError(f"The account at {base_url} has no credit left ({detail}).")
        if status < 400 or status in (404, 405):
            return WeakError(
                f"{base_url} doesn't serve the model {model!r} ({detail}). Check `model`, and "
                f"`base_url`, which usually ends in /v1 (on Azure, in /openai/v1)."
            )
        retry_after = _parse_retry_after(response.headers.get("retry-after", ""))
        if status == 429:
            return RateLimitError(detail, retry_after)
        if status in (408, 409) or (status >= 500 and not _REJECTION_MESSAGE.search(response.text)):
            return TransientError(detail, retry_after)
        return RejectedError(detail)

    def _parse_body(self, response: httpx2.Response) -> Completion:
        try:
            body = response.json()
        except ValueError, RecursionError:
            body = None
        if not isinstance(body, dict) or body.keys().isdisjoint(["choices", "error"]):
            # A gateway that has already sent status 200 can only end the body early.
            is_incomplete = body is None and response.text.lstrip()[:1] in ("", "{")
            error_type = TransientError if is_incomplete else RejectedError
            raise error_type(f"no chat completion, but {self._format_excerpt(response.text)}")
        completion = parse_completion(body)
        if completion.response.error == FAILED:
            raise TransientError(f"a failed completion, {self._format_excerpt(response.text)}")
        content = self._redact_key(completion.response.content)
        return completion._replace(response=completion.response._replace(content=content))

    def _format_excerpt(self, text: str) -> str:
        return repr(" ".join(self._redact_key(text)[:400].split()))

    def _redact_key(self, text: str) -> str:
        return text.replace(self._key, "<key>") if len(self._key) >= _MIN_KEY_LENGTH else text


def _parse_retry_after(header: str) -> float | None:
    """Return the delay in seconds. The header has either seconds or a date."""
    with suppress(ValueError):
        return max(0.0, float(header))
    with suppress(ValueError, OverflowError):
        return max(0.0, parsedate_to_datetime(header).timestamp() - time.time())
    return None
