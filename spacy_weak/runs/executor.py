"""Run a pipeline over a corpus: resumably, atomically, and identically on any worker count."""

import shutil
import tempfile
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from spacy.language import Language

from ..corpus.readers import ReaderOptions, get_file_format, read_docs
from ..corpus.shards import SHARD_SUFFIX, ShardDirectory
from ..corpus.writers import write_docs
from ..errors import WeakError
from ..ml.spacy_models import load_pipeline
from ..tokens.gold import GOLD_GROUP
from ..util.files import get_file_type
from ..util.paths import validate_output_path
from .batches import InputBatch, read_batches
from .plan import Fingerprints, Plan, make_plan
from .shard_builder import ShardBuilder
from .user_code import import_code
from .workers import Workers

# A pipeline, or its directory and `--code` file for another process to load.
type WorkerPipeline = Language | tuple[str, Path | None]

_pipeline_lock = threading.Lock()  # the threads of a Dask worker share one pipeline


@dataclass
class RunSummary:
    """The totals of a run, or of one shard."""

    doc_count: int = 0
    token_count: int = 0
    shard_count: int = 0
    reused_count: int = 0  # of shards
    misaligned_count: int = 0  # of spans
    span_counts: Counter[str] = field(default_factory=Counter)  # by span group
    skipped: list[dict[str, Any]] = field(default_factory=list)
    renamed_fields: dict[str, str] = field(default_factory=dict)  # in `apply`: the new names
    fingerprints: Fingerprints = field(default_factory=dict)  # those that all shards have
    expected_doc_count: int | None = None  # known in advance only for a whole shard directory
    is_finished: bool = False

    def add_totals(self, other: RunSummary) -> None:
        common = self.fingerprints.items() & other.fingerprints.items()
        self.fingerprints = dict(sorted(common)) if self.shard_count else other.fingerprints
        for name in ("doc_count", "token_count", "shard_count", "reused_count", "misaligned_count"):
            setattr(self, name, getattr(self, name) + getattr(other, name))
        self.span_counts.update(other.span_counts)
        self.skipped += other.skipped
        self.renamed_fields |= other.renamed_fields


@dataclass(frozen=True)
class RunOptions:
    """The options of `run_corpus`."""

    reader_options: ReaderOptions = field(default_factory=ReaderOptions)
    workers: Workers = field(default_factory=Workers)
    code: Path | None = None  # the `--code` file, for other processes to import
    skip_errors: bool = False
    is_gold: bool = False  # whether the corpus is gold to evaluate or fit with
    # Called with the run's totals after each shard, and once more when the run has finished.
    # An exception from it stops the run; the next run reuses the finished shards.
    progress: Callable[[RunSummary], None] | None = None


@dataclass(frozen=True)
class _Job:
    pipeline: WorkerPipeline
    plan: Plan
    skip_errors: bool
    batch: InputBatch
    doc_offset: int  # the number of documents before the batch
    cached_path: Path | None
    directory: ShardDirectory

    def __str__(self) -> str:
        first, last = self.doc_offset + 1, self.doc_offset + self.batch.doc_count
        return f"the shard {self.batch.key} (documents {first:,} to {last:,})"


def run_corpus(
    nlp: Language, names: Sequence[str], input_path: Path, output_path: Path, options: RunOptions
) -> RunSummary:
    """Run the components `names` on a corpus, and write a shard directory or a .spacy file."""
    validate_corpus_paths(input_path, output_path, options)
    is_single_file = _is_docbin_path(output_path)
    path = output_path.with_name(f".{output_path.name}.shards") if is_single_file else output_path
    plan = make_plan(nlp, names, is_gold=options.is_gold)
    with ShardDirectory(path).lock():
        summary = _write_shards(nlp, plan, input_path, ShardDirectory(path.resolve()), options)
        if is_single_file:
            write_docs(read_docs(path, nlp), output_path)
    if is_single_file:
        shutil.rmtree(path, ignore_errors=True)
    return summary


def validate_corpus_paths(input_path: Path, output_path: Path, options: RunOptions) -> None:
    """Raise WeakError if the input is missing, or the output cannot hold votes or loses input."""
    if not input_path.exists():
        raise WeakError(f"{input_path}: no such file or directory.")
    if (
        get_file_format(output_path)
        and not _is_docbin_path(output_path)
        and not output_path.is_dir()
    ):
        raise WeakError(
            f"{output_path}: votes are stored in a directory or a .spacy file. For predictions as "
            f"JSON Lines or CSV, run `spacy weak apply`. For training data, run "
            f"`spacy weak export` on the output of `aggregate`."
        )
    is_inside_input = input_path.resolve() in output_path.resolve().parents
    if output_path.exists() and output_path.samefile(input_path):
        if options.reader_options.is_partial or options.skip_errors:
            raise WeakError(
                f"{output_path} is also the input, and would lose the documents that --skip, "
                f"--limit or --skip-errors exclude. Choose another output path."
            )
    elif is_inside_input and not ShardDirectory(input_path).exists():
        raise WeakError(
            f"{output_path} is inside the input directory {input_path}. Choose another output path."
        )
    else:
        validate_output_path(output_path, input_path)


def get_expected_doc_count(input_path: Path, options: ReaderOptions) -> int | None:
    """Return the size of a whole shard directory, and None for any other input."""
    directory = ShardDirectory(input_path)
    is_known = directory.exists() and not options.is_partial
    return sum(directory.read_manifest()["sizes"]) if is_known else None


def _is_docbin_path(path: Path) -> bool:
    return get_file_type(path) == "spacy" and not path.is_dir()


def _write_shards(
    nlp: Language, plan: Plan, input_path: Path, directory: ShardDirectory, options: RunOptions
) -> RunSummary:
    """Write a shard for each batch of the input, and then the manifest."""
    summary, cached_paths, file_names, doc_counts = (
        RunSummary(),
        directory.find_latest_files(),
        [],
        [],
    )
    report_progress = options.progress or (lambda summary: None)
    summary.expected_doc_count = get_expected_doc_count(input_path, options.reader_options)

    def generate_jobs(pipeline: WorkerPipeline) -> Iterator[_Job]:
        offset = options.reader_options.skip
        for batch in read_batches(input_path, nlp, options.reader_options):
            cached_path = cached_paths.get(batch.key)
            yield _Job(pipeline, plan, options.skip_errors, batch, offset, cached_path, directory)
            offset += batch.doc_count

    with (
        serialize_for_workers(nlp, directory.path, options) as pipeline,
        closing(options.workers.map(_run_job, generate_jobs(pipeline))) as results,
    ):
        for file_name, shard_summary in results:
            file_names.append(file_name)
            doc_counts.append(shard_summary.doc_count)
            summary.add_totals(shard_summary)
            report_progress(summary)
    if not summary.doc_count:
        cause = f" All were skipped: {summary.skipped[0]['error']}" if summary.skipped else ""
        raise WeakError(f"{input_path} has no documents.{cause}")
    directory.commit(
        file_names,
        lang=nlp.lang,
        tokens=summary.token_count,
        made_by=summary.fingerprints,
        sizes=doc_counts,
    )
    summary.is_finished = True
    report_progress(summary)
    return summary


@contextmanager
def serialize_for_workers(
    nlp: Language, directory: Path, options: RunOptions
) -> Iterator[WorkerPipeline]:
    """Save `nlp` temporarily in `directory`, unless the jobs run in this process."""
    if options.workers.is_local:
        yield nlp
        return
    with tempfile.TemporaryDirectory(prefix=f".pipeline{SHARD_SUFFIX}.", dir=directory) as path:
        type(nlp).to_disk(nlp, path)  # with all strings, unlike `spacy_weak.Saver.v1`
        yield path, options.code and options.code.resolve()


@contextmanager
def acquire_pipeline(pipeline: WorkerPipeline) -> Iterator[Language]:
    """Yield the pipeline of a job, for exclusive use by this thread."""
    with _pipeline_lock:
        yield pipeline if isinstance(pipeline, Language) else _load_in_worker(*pipeline)


@lru_cache(maxsize=1)
def _load_in_worker(path: str, code: Path | None) -> Language:
    import_code(code)
    return load_pipeline(path)


def _run_job(job: _Job) -> tuple[str, RunSummary]:
    """Build and write one shard. Return its file name and its totals."""
    if not job.directory.path.is_dir():
        raise WeakError(f"A worker cannot access {job.directory.path}. Use shared storage.")
    with acquire_pipeline(job.pipeline) as nlp:
        builder = ShardBuilder(nlp, job.plan, skip_errors=job.skip_errors)
        shard = builder.build_shard(job.batch, job.cached_path)
        file_name = job.directory.add(job.batch.key, shard)
    votes = shard.votes
    counts = np.bincount(votes.source, minlength=len(votes.sources)).tolist()
    span_counts = zip(votes.sources, counts, strict=True)
    return file_name, RunSummary(
        doc_count=votes.n_docs,
        token_count=votes.n_tokens,
        shard_count=1,
        reused_count=builder.is_reused,
        misaligned_count=builder.misaligned_count,
        span_counts=Counter({name: count for name, count in span_counts if name != GOLD_GROUP}),
        skipped=builder.skipped,
        fingerprints=shard.made_by,
    )
