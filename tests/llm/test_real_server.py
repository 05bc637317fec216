"""The protocol against a real server. A model this small says nothing about label quality."""

import socket
import subprocess
import sys
import time

import pytest
from huggingface_hub import snapshot_download

from spacy_weak.errors import WeakError

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture
def base_url(tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONPATH")  # which hides PyTorch
    snapshot_download(MODEL, allow_patterns=["*.json", "*.txt", "model.safetensors"])
    with socket.create_server(("127.0.0.1", 0)) as free_socket:
        port = free_socket.getsockname()[1]
    command = [sys.executable, "-m", "transformers.cli.transformers", "serve", MODEL]
    command += ["--host", "127.0.0.1", "--port", str(port), "--device", "cpu", "--dtype", "float32"]
    log = tmp_path / "server.log"
    with log.open("w") as file, subprocess.Popen(command, stdout=file, stderr=file) as process:
        try:
            deadline = time.monotonic() + 300
            while "Uvicorn running" not in log.read_text():
                assert process.poll() is None and time.monotonic() < deadline, log.read_text()
                time.sleep(0.2)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            process.terminate()


@pytest.mark.slow
@pytest.mark.network
def test_client_real_server_returns_cached_class(base_url, build_pipeline):
    def classify_text(text, **settings):
        labels = {"SPORT": "about sport", "FOOD": "about food"}
        settings = {"model": MODEL, "max_reply_tokens": 16, **settings}
        nlp = build_pipeline(labels=labels, task="classes", base_url=base_url, **settings)
        examples = list(nlp.tokenizer.pipe(["I like football.", "I like soup."]))
        examples[0].cats, examples[1].cats = {"SPORT": 1}, {"FOOD": 1}
        nlp.get_pipe("llm").add_examples(examples)
        doc = nlp(text)
        return [span.label_ for span in doc.spans["llm"]] if "llm" in doc.spans else None

    with pytest.warns(UserWarning, match="1 cut off"):
        assert classify_text("I like bread.", max_reply_tokens=2) is None
    labels = classify_text("I like bread.")
    assert labels in (["FOOD"], ["SPORT"])
    assert classify_text("I like bread.", max_calls=0) == labels
    with pytest.raises(WeakError, match="`model`"):
        classify_text("I like bread.", model="another")
