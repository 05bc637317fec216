import gzip
import json

import pytest

from spacy_weak import read_docs


@pytest.fixture
def read(nlp, tmp_path):
    """Return a function that writes text, bytes or records to a file and reads it as Docs."""

    def read_content(name, content, **options):
        if not isinstance(content, str | bytes):
            content = "\n".join(map(json.dumps, content))
        data = content.encode() if isinstance(content, str) else content
        (tmp_path / name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
        return list(read_docs(tmp_path / name, nlp, **options))

    return read_content
