"""Runs a saved pipeline in a child process, so that it cannot delay the server's responses.

Each request and each response is one line of JSON.
"""

import json
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from spacy.language import Language
from spacy.tokens import Doc

from ...errors import WeakError
from ...ml.spacy_models import load_pipeline
from ...runs.stages import list_outputs
from ...runs.user_code import import_code
from ...scorer import read_prediction
from ...task import Output
from ...tokens.alignment import to_token_offsets
from ...tokens.votes import Vote
from .processes import start_background_process


class ModelProcess:
    """The pipeline at `path`, with its last output for the task kind `kind`."""

    def __init__(self, path: Path, kind: str, code: Path | None) -> None:
        self._path = path
        self._process = start_background_process(
            "-m", __name__, path, kind, code or "", stderr=None
        )

    def predict_spans(self, docs: Sequence[Doc]) -> list[list[Vote]]:
        """Return the predictions for the tokens of `docs`. Raise WeakError if the model fails."""
        stdin, stdout = self._process.stdin, self._process.stdout
        assert stdin and stdout
        tokens = [([t.text for t in doc], [bool(t.whitespace_) for t in doc]) for doc in docs]
        with suppress(OSError):  # the response has the reason
            print(json.dumps(tokens), file=stdin, flush=True)
        if not (line := stdout.readline()).endswith("\n"):
            raise WeakError(f"The process for {self._path} exited. See the server's terminal.")
        if "error" in (response := json.loads(line)):
            raise WeakError(response["error"])
        return [list(map(tuple, spans)) for spans in response["spans"]]

    def kill_process(self) -> None:
        """Interrupt `predict_spans`. Any thread may call this."""
        self._process.kill()

    def close(self) -> None:
        with suppress(OSError), self._process:  # closes the pipes, and waits
            self._process.kill()


def _predict_spans(nlp: Language, output: Output, tokens: list[list]) -> list[Sequence[Vote]]:
    docs = nlp.pipe(Doc(nlp.vocab, words, spaces) for words, spaces in tokens)
    return [
        output.read(doc).spans
        if len(doc) == len(words)  # else the pipeline has retokenized it
        else to_token_offsets(Doc(nlp.vocab, words, spaces), read_prediction(output, doc).spans)
        for doc, (words, spaces) in zip(docs, tokens, strict=True)
    ]


def _serve_predictions(path: str, kind: str, code: str) -> None:
    with open(os.dup(sys.stdout.fileno()), "w", encoding="utf-8") as responses:
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # the user's code may print
        try:
            import_code(Path(code) if code else None)
            nlp = load_pipeline(path)
            outputs = [x for x in list_outputs(nlp, nlp.pipe_names) if x.task.kind == kind]
            if not outputs:
                raise WeakError(f"{path} predicts no {kind}.")
            for line in sys.stdin:
                spans = _predict_spans(nlp, outputs[-1], json.loads(line))
                print(json.dumps({"spans": spans}, default=int), file=responses, flush=True)
        except Exception as error:
            print(json.dumps({"error": str(error) or repr(error)}), file=responses)


if __name__ == "__main__":
    with suppress(KeyboardInterrupt, BrokenPipeError):  # the server has stopped
        _serve_predictions(*sys.argv[1:])
