"""The JSON that the page receives. static/types.js declares the same types for JavaScript."""

from typing import Any, Literal, NotRequired, TypedDict

from ..runs.project import Split

type ItemType = Literal["vote", "gold", "end_model", "prediction", "instance"]
type DocumentScope = Literal["corpus", "all", "gold", "train", "dev"]
type RuleType = Literal["words", "regex", "tokens", "etf", "examples"]


class TokenRange(TypedDict):
    start: int
    end: int


class LabelledSpan(TokenRange):
    label: str


class VoteView(LabelledSpan):
    source: str


class ItemView(TokenRange):
    type: ItemType
    facets: list[str]


class RegionView(TokenRange):
    items: list[ItemView]


class ContributionView(TypedDict):
    name: str
    polarity: str
    value: float
    description: str


class CompetitorView(TypedDict):
    text: str
    label: str
    probability: float


class CandidateView(LabelledSpan):
    """A candidate of the label model, with its explanation."""

    score: float
    status: str
    sentence: str
    contributions: list[ContributionView]
    total: float
    competitors: list[CompetitorView]


class DocumentView(TypedDict):
    """One excerpt of a document. Token offsets are relative to the whole document."""

    key: str  # the text hash
    id: str
    length: int
    start: int
    adjacent_counts: tuple[int, int]  # of the excerpts before and after this one
    words: list[str]
    votes: list[VoteView]
    regions: list[RegionView]
    candidates: list[CandidateView]
    default_label: str | None
    gold: list[LabelledSpan] | None
    end_model: list[LabelledSpan] | None
    remaining_match_count: NotRequired[int]  # after the excerpt
    split: NotRequired[Split | None]
    version: NotRequired[str]  # of the gold


class DocumentPage(TypedDict):
    total: int
    match_count: int  # 0 without facets
    corpus_size: int
    page: int
    docs: list[DocumentView]


class EndModelStatus(TypedDict):
    exists: bool
    is_running: bool
    done_count: int
    total_count: int
    is_outdated: bool
    error: str | None


class StageScore(TypedDict):
    score: float
    interval: list[float] | None


class TrainingRun(TypedDict):
    """A finished run. These keys are also the stored format of the history."""

    start_time: str
    step_seconds: dict[str, float]
    labels: list[str]
    train_count: int
    dev_count: int
    dev_hash: str
    metric: str
    scores: dict[str, StageScore]  # by stage
    margin: float | None  # of a difference between two stages
    best_stage: str


class RunProgress(TypedDict):
    result: Literal["running", "finished", "failed", "cancelled"]
    steps: list[str]
    step_index: int
    description: str
    fraction: float | None  # of the current step
    seconds_left: int | None  # in the current step
    later_seconds: float | None  # the duration of the later steps in the previous run
    log: list[str]  # the last lines of the current step
    error: str | None


class DevSizeEstimate(TypedDict):
    dev_count: int
    margin: float | None
    required_counts: list[tuple[float, int]]  # a difference, and the dev texts that it needs
    measured_count: int | None  # the dev texts behind the estimate; None if it is assumed
    assumed_discordance: float


class GuessStatus(TypedDict):
    stage: str
    run_number: int
    is_ready: bool
    error: str | None


class TrainingStatus(TypedDict):
    progress: RunProgress | None  # of this server's last run
    runs: list[TrainingRun]
    history_error: str | None
    train_count: int
    dev_size: DevSizeEstimate
    guesses: GuessStatus | None


class ServerStatus(TypedDict):
    activity: str | None  # None when idle
    error: str | None
    missing_file: str | None  # a rule file, whose absence is the cause of `error`
    version: int | None
    end_model: EndModelStatus | None


class InvalidRule(TypedDict):
    path: str
    line: int | None  # 1-based; None if `text` is the whole file
    text: str


class RuleFileView(TypedDict):
    name: str
    source: str
    path: str
    rule_type: RuleType
    label: str | None
    labels: list[str]
    weight: float  # of its source
    rule_count: int
    is_editable: bool


class ProjectView(TypedDict):
    version: int
    directory: str
    labeller: str
    train_count: int
    files: list[RuleFileView]


class LabelUsage(TypedDict):
    label: str
    gold_count: int
    rule_count: int


class SourceSettings(TypedDict):
    name: str
    factory: str
    weight: float


class SetupView(TypedDict):
    labels: list[LabelUsage]
    sources: list[SourceSettings]
    error: str | None  # why the page cannot edit the labeller
    parse_error: str | None  # why it cannot add ETF patterns
    base_model: str | None  # the pipeline that `add_base_model` would set


class SetupResult(TypedDict):
    undo_id: str
    message: str


class RulePage(TypedDict):
    total: int
    page: int
    rules: list[dict[str, Any]]  # the fields of `Rule`


class EtfView(TypedDict):
    text: str
    etf: str


class MatchView(TypedDict):
    key: str
    start: int
    label: str
    before: str
    match: str
    after: str
    etf: str


class LabelChange(TypedDict):
    change_type: str
    text: str
    old_label: str | None
    new_label: str | None
    count: int


class PreviewScores(TypedDict):
    """The rule's precision and recall, and the label model's F1, on the dev split."""

    match_count: int
    precision: float | None
    recall: float | None
    f1_before: float
    f1_after: float


class ExampleCheck(TypedDict):
    """The result of an ETF pattern on one of its examples or counter-examples."""

    text: str
    error: str | None


class PreviewResult(TypedDict):
    is_done: bool
    progress: float
    match_count: int
    doc_count: int
    examples: list[MatchView]
    totals: dict[str, int]  # by change type
    changes: list[LabelChange]
    scores: PreviewScores | None
    example_checks: list[ExampleCheck]


class UnfinishedText(TypedDict):
    key: str
    start: int  # of its first unfinished excerpt
    text: str  # truncated


class GoldFileView(TypedDict):
    count: int  # of finished texts
    unfinished_count: int
    unfinished: list[UnfinishedText]
    path: str
    unset_variable: str | None
    error: str | None  # why the page cannot save to `path`


class RecordEdit(TypedDict):
    """A line of a gold file before and after a save. The page keeps it for Undo."""

    key: str
    old: str | None  # None for an appended line
    new: str


class SaveResult(TypedDict):
    """The edit, and the fields of the text's `DocumentView` after it."""

    edits: list[RecordEdit]
    gold: list[LabelledSpan] | None
    split: Split
    version: str


class ImportResult(TypedDict):
    row_count: int
    cleared_count: int
    edits: list[RecordEdit]
