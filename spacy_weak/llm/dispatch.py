"""Concurrent requests with retries.

The limit on concurrency adapts, since a fixed pool times out on a server with one slot.
"""

import random
import time
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from itertools import count
from threading import Condition

from ..errors import WeakError
from .budget import Budget, BudgetExceededError, Cost
from .cache import ResponseCache
from .client import (
    ChatClient,
    Completion,
    RateLimitError,
    RejectedError,
    TransientError,
    UnreachableError,
)
from .endpoint import Endpoint
from .prompt import RequestTemplate
from .response import FAILED, REJECTED, TRUNCATED_PROMPT, UNCACHED_ERRORS, Response

_LIMIT_INCREMENT = 3  # for each success, so that the limit grows as 1, 4, 16, ...
_SLOW_FRACTION, _MAX_FRACTION = 0.1, 0.5  # latency as a fraction of the timeout

_PROBE_TEXT = "Hello."
_MIN_TRUNCATED_TOKENS = 250  # a lower reported count is not a context length
# Ollama truncates to within a few tokens of its context length, or of half of it.
_CONTEXT_LENGTHS = [2**exponent for exponent in range(9, 19)]
_CONTEXT_TOLERANCE = 5
_PADDING = " ." * 16
INITIAL_BACKOFF_SECONDS = 0.5  # doubles with each retry
_MAX_BACKOFF_SECONDS = 300
_MAX_RETRIES = 4
_MAX_RATE_LIMIT_RETRIES = 8  # enough to outlast a per-minute limit
_MAX_CONSECUTIVE_FAILURES = 5  # texts; then the server is probed


class StoppedError(Exception):
    """Another thread raised an error, or the user interrupted."""


class ConcurrencyLimiter:
    """Starts at one request, so that an invalid key costs one call. Successes raise the limit up
    to `max_limit`. After an overload it halves, and then grows by one for each round trip."""

    def __init__(self, max_limit: int, initial_limit: float = 1) -> None:
        self.max_limit, self.limit = max_limit, initial_limit
        self.active_count = 0
        self._was_overloaded = self._stopped = False
        self._resume_at = 0.0
        self._condition = Condition()

    @contextmanager
    def acquire_slot(self) -> Iterator[None]:
        with self._condition:
            while (
                pause := self._resume_at - time.monotonic()
            ) > 0 or self.active_count + 1 > self.limit:
                self._raise_if_stopped()
                self._condition.wait(pause if pause > 0 else None)
            self._raise_if_stopped()
            self.active_count += 1
        try:
            yield
        finally:
            with self._condition:
                self.active_count -= 1
                self._condition.notify_all()

    def record_success(self, timeout_fraction: float) -> None:
        """Raise the limit, unless the latency shows that the server is queueing requests."""
        with self._condition:
            is_congested = self._was_overloaded or timeout_fraction > _SLOW_FRACTION
            if timeout_fraction < _MAX_FRACTION:
                step = 1 / self.limit if is_congested else _LIMIT_INCREMENT
                self.limit = min(self.limit + step, self.max_limit)

    def reduce_limit(self, pause: float = 0) -> None:
        """Halve the limit, and start no request for `pause` seconds."""
        with self._condition:
            self.limit, self._was_overloaded = max(self.limit / 2, 1), True
            self._resume_at = max(self._resume_at, time.monotonic() + pause)

    def sleep(self, seconds: float) -> None:
        with self._condition:
            self._condition.wait_for(lambda: self._stopped, seconds)

    def stop(self) -> None:
        with self._condition:
            self._stopped = True
            self._condition.notify_all()

    def _raise_if_stopped(self) -> None:
        if self._stopped:
            raise StoppedError


@dataclass
class ServerState:
    """What a source has observed about its server. It persists across batches."""

    unsupported_features: frozenset[str] | None = None  # None until a request has succeeded
    concurrency_limit: float = 1
    consecutive_failures: int = 0
    last_error_message: str = ""


@dataclass
class ChatSession:
    """One attempt to get a response: feature negotiation, accounting and truncation checks."""

    client: ChatClient
    template: RequestTemplate
    budget: Budget
    state: ServerState

    def request_response(self, text: str) -> Response:
        """Return the response for `text`. Raise TransientError if a retry may succeed."""
        try:
            completion = self._negotiate_request(text)
            if self._is_prompt_truncated(text, completion.prompt_tokens):
                return Response(error=TRUNCATED_PROMPT)
        except RejectedError as error:
            self.probe_server()
            self.state.last_error_message = str(error)
            return Response(error=REJECTED)
        if not completion.is_finished and self.template.prompt.is_failure(completion.response):
            raise TransientError("an incomplete response without a normal finish reason")
        return completion.response

    def probe_server(self) -> None:
        """Raise WeakError if the server also rejects a trivial text."""
        try:
            self._negotiate_request(_PROBE_TEXT)
        except RejectedError as error:
            endpoint = self.client.endpoint
            raise WeakError(
                f"{endpoint.base_url} rejects every request ({error}). Check `model`, `base_url`, "
                f"`settings` and `max_reply_tokens`. {endpoint.format_key_hint()}"
            ) from None

    def _is_prompt_truncated(self, text: str, prompt_tokens: int) -> bool:
        if prompt_tokens < _MIN_TRUNCATED_TOKENS:
            return False
        if prompt_tokens < self.template.estimate_min_prompt_tokens(text):
            return True
        # A count at a usual context length can be a coincidence. If so, padding increases it.
        return (
            any(abs(prompt_tokens - length) <= _CONTEXT_TOLERANCE for length in _CONTEXT_LENGTHS)
            and prompt_tokens < self.template.estimate_prompt_tokens(text, bytes_per_token=1)
            and self._negotiate_request(text + _PADDING).prompt_tokens <= prompt_tokens
        )

    def _negotiate_request(self, text: str) -> Completion:
        """Send a request. Until one has succeeded, omit one more feature after each rejection."""
        unsupported = self.state.unsupported_features or frozenset()
        while True:
            try:
                completion = self._send_request(text, unsupported)
            except RejectedError as error:
                feature = self.template.find_unsupported(str(error), unsupported)
                if feature is None or self.state.unsupported_features is not None:
                    raise
                unsupported |= {feature}
            else:
                self.state.unsupported_features = unsupported
                return completion

    def _send_request(self, text: str, unsupported: frozenset[str]) -> Completion:
        template = self.template
        max_prompt_tokens = template.estimate_prompt_tokens(text, bytes_per_token=1)
        reserved = Cost(1, max_prompt_tokens + template.max_reply_tokens)
        self.budget.charge_cost(reserved)
        try:
            completion = self.client.send_request(template.build_request(text, unsupported))
        except RateLimitError, UnreachableError:
            self.budget.refund_cost(reserved)
            raise
        except RejectedError, WeakError:
            self.budget.refund_cost(Cost(0, reserved.tokens))
            raise
        content = completion.response.content
        tokens = completion.total_tokens or template.estimate_prompt_tokens(text + content)
        self.budget.refund_cost(Cost(0, reserved.tokens - tokens))
        return completion


def send_requests(
    texts: Collection[str],
    endpoint: Endpoint,
    cache: ResponseCache,
    state: ServerState,
    concurrency: int,
) -> dict[str, Response]:
    """Return each text's response. Each is cached on arrival, so an error or a kill loses none."""
    limiter = ConcurrencyLimiter(concurrency, state.concurrency_limit)
    with closing(ChatClient(endpoint)) as client, ThreadPoolExecutor(concurrency) as pool:
        session = ChatSession(client, cache.template, cache.budget, state)
        dispatcher = _Dispatcher(session, cache, limiter)
        try:
            responses = dict(zip(texts, pool.map(dispatcher.get_response, texts), strict=True))
        except StoppedError:
            state.concurrency_limit = 1
            raise dispatcher.errors[0] from None
        finally:
            limiter.stop()  # requests in flight are paid for, so the pool waits for them
    state.concurrency_limit = limiter.limit
    return responses


class _Dispatcher:
    def __init__(
        self, session: ChatSession, cache: ResponseCache, limiter: ConcurrencyLimiter
    ) -> None:
        self.session, self.cache, self.limiter = session, cache, limiter
        self.state, self.endpoint = session.state, session.client.endpoint
        self.errors: list[Exception] = []

    def get_response(self, text: str) -> Response:
        with self.cache.lock_text(text):
            return self.cache.get_responses([text]).get(text) or self._request_with_retries(text)

    def _request_with_retries(self, text: str) -> Response:
        retry_counter = count()
        while True:
            with self.limiter.acquire_slot():
                try:
                    result = self._attempt_request(text, retry_counter)
                except Exception as error:
                    # Stop before the slot is released, or the next thread repeats the error.
                    self.errors.append(error)
                    self.limiter.stop()
                    raise StoppedError from None
            if isinstance(result, Response):
                return result
            self.limiter.sleep(result)

    def _attempt_request(self, text: str, retry_counter: count[int]) -> Response | float:
        """Return the response, or the delay in seconds before the next attempt."""
        start = time.monotonic()
        try:
            response = self.session.request_response(text)
        except BudgetExceededError:
            if self.limiter.active_count == 1:
                raise
            self.limiter.reduce_limit()  # the requests in flight refund most of what they reserved
            return INITIAL_BACKOFF_SECONDS / 10
        except TransientError as error:
            return self._handle_failure(error, next(retry_counter))
        if response.error not in UNCACHED_ERRORS:
            self.cache.put_response(text, response)
        self.state.consecutive_failures = 0
        self.limiter.record_success((time.monotonic() - start) / self.endpoint.timeout)
        return response

    def _handle_failure(self, error: TransientError, retry_count: int) -> Response | float:
        state, is_rate_limit = self.state, isinstance(error, RateLimitError)
        if isinstance(error, UnreachableError) and state.unsupported_features is None:
            raise WeakError(
                f"Can't reach {self.endpoint.base_url} ({error}). Start the server, or correct "
                f"`base_url`."
            )
        backoff = INITIAL_BACKOFF_SECONDS * 2**retry_count * random.uniform(0.75, 1)
        delay = error.retry_after or backoff
        max_retries = _MAX_RATE_LIMIT_RETRIES if is_rate_limit else _MAX_RETRIES
        if delay > _MAX_BACKOFF_SECONDS or (is_rate_limit and retry_count >= max_retries):
            raise self._create_outage_error(error)
        if retry_count < max_retries:
            self.limiter.reduce_limit(delay if is_rate_limit or error.retry_after else 0)
            return delay
        state.last_error_message = str(error)
        state.consecutive_failures += 1
        if state.consecutive_failures >= _MAX_CONSECUTIVE_FAILURES:
            try:
                self.session.probe_server()
            except TransientError as probe_error:
                raise self._create_outage_error(probe_error) from None
            state.consecutive_failures = 0
        return Response(error=FAILED)

    def _create_outage_error(self, error: TransientError) -> WeakError:
        return WeakError(
            f"{self.endpoint.base_url} keeps failing ({error}). The responses so far are cached, "
            f"so run again later. If the server is slow, raise `timeout` or lower `concurrency`."
        )
