"""A small project, and its workbench server on a free loopback port."""

import json
import threading
import time
from http.client import HTTPConnection
from pathlib import Path

import typer

from spacy_weak.cli.app import app
from spacy_weak.cli.serve import make_server
from spacy_weak.workbench.server.app import HOST

SCRIPT = "<script>document.title='broken'</script>"
TEXTS = [
    "Ada Quill flew to Oslo on Friday.",
    "Paris Hilton lives in Lima.",
    "Bo sailed across Lake Tana to Quito.",
    "Nothing happened in Quito.",
    f"Cy wrote {SCRIPT} in Oslo.",
    "a" * 40 + "! said 😀 Ada Quill",
]
FILES = {
    "project.yml": """
vars: {dev: dev.jsonl, gold: gold.jsonl}
commands:
  - name: label
    script:
      - python -m spacy weak annotate labeller.cfg texts.jsonl corpus/annotated --code code.py
      - >-
        python -m spacy weak aggregate labeller.cfg corpus/annotated corpus/aggregated
        --code code.py --gold "${vars.gold}"
""",
    "labeller.cfg": """
[nlp]
lang = "en"
pipeline = ["places", "people", "days", "patterns", "corrections", "seconder", "weak_hmm"]
[components]
[components.places]
factory = "weak_gazetteer"
[components.people]
factory = "weak_gazetteer"
exclude = ["places"]
[components.days]
factory = "weak_regex"
[components.patterns]
factory = "weak_matcher"
[components.corrections]
factory = "weak_gazetteer"
[components.seconder]
factory = "weak_function"
function = {"@misc": "seconder"}
[components.weak_hmm]
factory = "weak_hmm"
labels = ["DATE", "LOC", "PER"]
weights = {"corrections": 5}
[initialize]
[initialize.components]
places = {"path": "places.txt", "label": "LOC"}
people = {"path": "people.txt", "label": "PER"}
days = {"path": "days.txt", "label": "DATE"}
patterns = {"path": "patterns.jsonl"}
corrections = {"path": "corrections.csv"}
""",
    "code.py": """
import spacy

@spacy.registry.misc("seconder")
def seconder():
    return lambda doc: list(doc.spans["places"])  # reads a source without saying so
""",
    "places.txt": "# Cities\nOslo  # Norway\nLima\nParis\n",
    "people.txt": "Ada Quill\nBo\nParis Hilton\n",
    "days.txt": "\\w+day\n",
    "patterns.jsonl": '{"label": "PER", "pattern": [{"LOWER": "cy"}]}\n',
    "corrections.csv": "text,label\nNothing,O\n",
    "texts.jsonl": "".join(json.dumps({"id": i, "text": x}) + "\n" for i, x in enumerate(TEXTS)),
    "dev.jsonl": '{"text": "Bo left Quito.", "spans": [[0, 2, "PER"], [8, 13, "LOC"]], "by": 1}\n',
    "gold.jsonl": "",
}


def write_project(directory, **overrides):
    for name, content in (FILES | overrides).items():
        (directory / name).write_text(content, encoding="utf-8")


CLASS_LABELS = ["BILLING", "DELIVERY", "OTHER"]


def write_class_project(directory, multilabel=False):
    """Write a classifier project without gold, and return its texts."""
    texts = ["refund me", "late parcel", "hello there", "a second refund", "where is it", "bye"]
    labeller = f"""
[nlp]
lang = "en"
[components]
[components.words]
factory = "weak_gazetteer"
path = "words.csv"
extent = "document"
[components.aggregator]
factory = "weak_naive_bayes"
labels = {json.dumps(CLASS_LABELS)}
multilabel = {json.dumps(multilabel)}
"""
    files = {
        "labeller.cfg": labeller,
        "words.csv": "text,label\nrefund,BILLING\nparcel,DELIVERY\n",
        "texts.jsonl": "".join(json.dumps({"text": text}) + "\n" for text in texts),
        "dev.jsonl": "",
    }
    write_project(directory, **files)
    return texts


def read_records(path):
    return [json.loads(line) for line in Path(path).read_text(encoding="utf-8").splitlines()]


class Client:
    def __init__(self, url):
        self.url, self.port = url, int(url.rstrip("/").rpartition(":")[2])

    def request(self, method, path, body=None, headers=()):
        connection = HTTPConnection(HOST, self.port, timeout=120)
        try:
            connection.request(
                method, path, body, {"Content-Type": "application/json", **dict(headers)}
            )
            response = connection.getresponse()
            return response.status, response.read()
        finally:
            connection.close()

    def call_api(self, method, /, **parameters):
        """Return the response, or raise ValueError with the server's error message."""
        status, body = self.request("POST", f"/api/{method}", json.dumps(parameters))
        if status != 200:
            raise ValueError(json.loads(body)["error"])
        return json.loads(body)

    def wait_until_idle(self, condition=lambda status: True):
        for _ in range(1_200):
            if not (status := self.call_api("get_status"))["activity"] and condition(status):
                return status
            time.sleep(0.05)
        raise AssertionError(f"Timed out waiting for the server: {status}")

    def apply_external_edit(self, edit):
        """Call `edit`, and wait until the server has loaded the change."""
        before = self.wait_until_idle()
        edit()
        return self.wait_until_idle(lambda status: status != before)

    def list_documents(self, search="", facets=None, scope="corpus", key="", start=0):
        query = {"search": search, "facets": facets, "scope": scope, "key": key, "start": start}
        return self.call_api("list_documents", page=1, size=200, **query)["docs"]

    def list_accepted_spans(self):
        """Return each document's accepted spans."""
        self.wait_until_idle()
        return [
            [
                (x["start"], x["end"], x["label"])
                for x in doc["candidates"]
                if x["status"] == "accepted"
            ]
            for doc in self.list_documents()
        ]

    def call_rule_api(self, method, source, new=None, old=None):
        file = next(
            x["name"]
            for x in self.call_api("get_summary")["project"]["files"]
            if x["source"] == source
        )
        return self.call_api(method, file=file, old=old, new=new)


class Served(Client):
    """Serves the project in the working directory."""

    def __init__(self, **variables):
        overrides = {f"vars.{name}": value for name, value in variables.items()}
        self.server = make_server(typer.main.get_command(app), overrides, 0)
        super().__init__(self.server.url)
        self.thread = threading.Thread(target=self.server.run)
        self.thread.start()
        self.wait_until_idle()

    def stop(self):
        self.server.stop()
        self.thread.join()
