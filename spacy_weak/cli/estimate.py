"""The command `estimate`: a dry run of a pipeline's language models."""

import tempfile
from pathlib import Path
from textwrap import indent
from typing import Any

from ..errors import WeakError
from ..llm.offline import force_offline
from . import options as o
lazy from ..corpus.readers import read_docs
lazy from ..pipeline.sources.llm import LanguageModelSource
lazy from ..runs.executor import run_corpus


@o.add_shared_options(*o.PIPELINE_OPTIONS, *o.READER_OPTIONS)
def estimate(pipeline: o.Pipeline, input: o.Input, **arguments: Any) -> None:
    """Count the calls and tokens that the language models would take. Makes no call."""
    with force_offline.set(True), tempfile.TemporaryDirectory() as temporary_directory:
        nlp, options = o.load_command_pipeline(pipeline, arguments), o.make_run_options(arguments)
        sources = [pipe for _, pipe in nlp.pipeline if isinstance(pipe, LanguageModelSource)]
        if not sources:
            raise WeakError(f"{pipeline} has no weak_llm source, so it makes no calls.")
        for source in sources:
            corpus, reader_options = input, vars(options.reader_options)
            if source.selection.only:  # the upstream sources' votes select its texts
                corpus, reader_options = Path(temporary_directory, "votes"), {}
                upstream = nlp.pipe_names[: nlp.pipe_names.index(source.name)]
                run_corpus(nlp, upstream, input, corpus, options)
            print(f"{source.name} ({source.model} at {source.endpoint.base_url}):")
            print(indent(str(source.estimate(read_docs(corpus, nlp, **reader_options))), "  "))
