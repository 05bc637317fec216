"""A chat server on the loopback interface, whose responses each test sets."""

import json
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

NAMES = {"Ada Lovelace": "PERSON", "Oslo": "LOC", "New York": "LOC"}


@dataclass
class HttpResponse:
    """A complete HTTP response. A body that is not a string is sent as JSON."""

    status: int
    body: object = "no"
    headers: dict = field(default_factory=dict)


def make_completion(content, finish_reason="stop", tokens=50, **message):
    message = {"role": "assistant", "content": content, **message}
    choice = {"index": 0, "message": message, "finish_reason": finish_reason}
    return HttpResponse(200, {"choices": [choice], "usage": {"total_tokens": tokens}})


def format_entities(*pairs):
    return json.dumps({"entities": [{"text": text, "label": label} for text, label in pairs]})


def quote_known_names(text, request=None):
    return format_entities(*(pair for pair in NAMES.items() if pair[0] in text))


class MockServer(ThreadingHTTPServer):
    """`respond(text, request)` returns the message content, or an `HttpResponse`."""

    request_queue_size = 128

    def __init__(self, respond=quote_known_names):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.respond = respond
        self.requests, self.keys, self.headers, self.paths = [], [], [], []
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    @property
    def texts(self):
        return [request["messages"][-1]["content"] for request in self.requests]

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, address):
        """Ignore disconnects by clients that time out or are killed."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request)
        self.server.keys.append(self.headers["Authorization"])
        self.server.headers.append(self.headers)
        self.server.paths.append(self.path)
        response = self.server.respond(request["messages"][-1]["content"], request)
        response = response if isinstance(response, HttpResponse) else make_completion(response)
        body = (
            response.body if isinstance(response.body, str) else json.dumps(response.body)
        ).encode()
        self.send_response(response.status)
        headers = {"Content-Type": "application/json", "Content-Length": len(body)}
        for name, value in (headers | response.headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass
