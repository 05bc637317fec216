// Global types for `tsc --checkJs`. This file is not part of the page.

// The API's responses. Each type has the fields of the class of that name in responses.py.

/**
 * @typedef {"train" | "dev"} Split
 * @typedef {{start: number, end: number}} TokenRange
 * @typedef {TokenRange & {label: string}} LabelledSpan
 * @typedef {LabelledSpan & {source: string}} VoteView
 * @typedef {"vote" | "gold" | "end_model" | "prediction" | "instance"} ItemType
 * @typedef {TokenRange & {type: ItemType, facets: string[]}} ItemView
 * @typedef {TokenRange & {items: ItemView[]}} RegionView
 * @typedef {{name: string, polarity: string, value: number, description: string}} ContributionView
 * @typedef {{text: string, label: string, probability: number}} CompetitorView
 * @typedef {LabelledSpan & {
 *   score: number, status: string, sentence: string, contributions: ContributionView[],
 *   total: number, competitors: CompetitorView[],
 * }} CandidateView
 * @typedef {{
 *   key: string, id: string, length: number, start: number, words: string[], votes: VoteView[],
 *   regions: RegionView[], candidates: CandidateView[], default_label: string | null,
 *   gold: LabelledSpan[] | null, end_model: LabelledSpan[] | null, split?: Split | null,
 *   remaining_match_count?: number, version?: string, adjacent_counts: [number, number],
 * }} DocumentView
 * @typedef {{
 *   total: number, match_count: number, corpus_size: number, page: number, docs: DocumentView[],
 * }} DocumentPage
 * @typedef {{
 *   exists: boolean, is_running: boolean, done_count: number, total_count: number,
 *   is_outdated: boolean, error: string | null,
 * }} EndModelStatus
 * @typedef {{score: number, interval: number[] | null}} StageScore
 * @typedef {{
 *   start_time: string, step_seconds: Record<string, number>, labels: string[],
 *   train_count: number, dev_count: number, dev_hash: string, metric: string,
 *   scores: Record<string, StageScore>, margin: number | null, best_stage: string,
 * }} TrainingRun
 * @typedef {{
 *   result: "running" | "finished" | "failed" | "cancelled", steps: string[], step_index: number,
 *   description: string, fraction: number | null, seconds_left: number | null,
 *   later_seconds: number | null, log: string[], error: string | null,
 * }} RunProgress
 * @typedef {{
 *   dev_count: number, margin: number | null, required_counts: [number, number][],
 *   measured_count: number | null, assumed_discordance: number,
 * }} DevSizeEstimate
 * @typedef {{stage: string, run_number: number, is_ready: boolean, error: string | null}} GuessStatus
 * @typedef {{
 *   progress: RunProgress | null, runs: TrainingRun[], history_error: string | null,
 *   train_count: number, dev_size: DevSizeEstimate, guesses: GuessStatus | null,
 * }} TrainingStatus
 * @typedef {{
 *   activity: string | null, error: string | null, version: number | null,
 *   missing_file: string | null, end_model: EndModelStatus | null,
 * }} ServerStatus
 * @typedef {{path: string, line: number | null, text: string}} InvalidRule
 * @typedef {{
 *   name: string, source: string, path: string,
 *   rule_type: "words" | "regex" | "tokens" | "etf" | "examples",
 *   label: string | null, labels: string[], weight: number, rule_count: number, is_editable: boolean,
 * }} RuleFileView
 * @typedef {{
 *   version: number, directory: string, labeller: string, train_count: number,
 *   files: RuleFileView[],
 * }} ProjectView
 * @typedef {{
 *   pattern: string, label?: string, outer?: string, on?: string, id?: number | null,
 *   scope?: string, case_sensitive?: boolean, examples?: string[], counter_examples?: string[],
 * }} Rule
 * @typedef {{old: Rule | null, new: Rule | null, patch: object}} SavedEdit
 * @typedef {{text: string, error: string | null}} ExampleCheck
 * @typedef {{total: number, page: number, rules: Rule[]}} RulePage
 * @typedef {{label: string, gold_count: number, rule_count: number}} LabelUsage
 * @typedef {{name: string, factory: string, weight: number}} SourceSettings
 * @typedef {{
 *   labels: LabelUsage[], sources: SourceSettings[], error: string | null,
 *   parse_error: string | null, base_model: string | null,
 * }} SetupView
 * @typedef {{undo_id: string, message: string}} SetupResult
 * @typedef {{text: string, etf: string}} EtfView
 * @typedef {{
 *   key: string, start: number, label: string, before: string, match: string, after: string,
 *   etf: string,
 * }} MatchView
 * @typedef {{
 *   change_type: string, text: string, old_label: string | null, new_label: string | null,
 *   count: number,
 * }} LabelChange
 * @typedef {{
 *   match_count: number, precision: number | null, recall: number | null, f1_before: number,
 *   f1_after: number,
 * }} PreviewScores
 * @typedef {{
 *   is_done: boolean, progress: number, match_count: number, doc_count: number,
 *   examples: MatchView[], totals: Record<string, number>, changes: LabelChange[],
 *   scores: PreviewScores | null, example_checks: ExampleCheck[],
 * }} PreviewResult
 * @typedef {{key: string, start: number, text: string}} UnfinishedText
 * @typedef {{
 *   count: number, unfinished_count: number, unfinished: UnfinishedText[], path: string,
 *   unset_variable: string | null, error: string | null,
 * }} GoldFileView
 * @typedef {{key: string, old: string | null, new: string}} RecordEdit
 * @typedef {{
 *   edits: RecordEdit[], gold: LabelledSpan[] | null, split: Split, version: string,
 * }} SaveResult
 * @typedef {{row_count: number, cleared_count: number, edits: RecordEdit[]}} ImportResult
 */

// `make_summary` in pages.py: the JSON of `spacy weak analyze`, and the task's `TaskView`.

/**
 * @typedef {{
 *   score_levels: ("entity" | "token")[], predicts_bounds: boolean, instance_noun: string,
 *   coverage_noun: string, prediction_noun: string, phrase_description: string,
 *   gold_editor: "span" | "class", compares_end_model: boolean,
 *   source_settings: Record<string, Record<string, unknown>>,
 * }} TaskView
 * @typedef {{precision: number | null, recall: number | null, f1: number | null}} Scores
 * @typedef {{entity: Scores, token: Scores}} LevelScores
 * @typedef {{gold: string | null, given: string | null, verdict: string, count: number}} Confusion
 * @typedef {LevelScores & {labels: Record<string, LevelScores>, confusions: Confusion[]}} ModelScores
 * @typedef {{label: string, decided: number, coverage: number | null, sources: string[]}} LabelRow
 * @typedef {{
 *   source: string, votes: number, coverage: number | null, overlap: number | null,
 *   conflict: number | null, only: number, accepted: number | null, reliability: number | null,
 *   reliability_interval: number[] | null, weight: number | null, gold: LevelScores | null,
 *   without?: number | null, confusion: Record<string, number>, labels: Record<string, SourceRow>,
 *   label?: string,
 * }} SourceRow
 * @typedef {{
 *   aggregator: string, docs: number, tokens: number, undecided: number, unvoted: number,
 *   unvoted_share: number | null, labels: LabelRow[], groups: string[], sources: SourceRow[],
 *   agreement: {sources: string[], fractions: number[][]},
 *   findings: {kind: string, text: string}[],
 *   gold: {docs: number, model: ModelScores, majority: ModelScores} | null,
 *   task: TaskView, multilabel: boolean, unit: string,
 * }} Summary
 * @typedef {{text: string, label: string, count: number, example: string}} Suggestion
 * @typedef {Partial<Record<ItemType, string[]>>} FacetQuery
 * @typedef {{
 *   search: string, whole_words: boolean, facets: FacetQuery, page: number, size: number,
 *   scope: "corpus" | "all" | "gold" | Split, key: string, start: number,
 * }} DocumentQuery
 */

/**
 * The result of each endpoint.
 * @typedef {{
 *   get_invalid_rule: InvalidRule | null, repair_rule: string, undo_repair: null,
 *   get_setup: SetupView, undo_setup: null, add_label: SetupResult, rename_label: SetupResult,
 *   remove_label: SetupResult, add_source: SetupResult, remove_source: SetupResult,
 *   set_weight: SetupResult, add_base_model: SetupResult,
 *   get_training_status: TrainingStatus, start_training: null, cancel_training: null,
 *   get_guesses: Record<string, LabelledSpan[]>,
 *   get_status: ServerStatus, reload_project: null,
 *   get_summary: {summary: Summary, project: ProjectView}, list_documents: DocumentPage,
 *   suggest_phrases: Suggestion[], start_end_model: null, list_rules: RulePage,
 *   preview_rule: PreviewResult, save_rule: SavedEdit, undo_rule: null, get_etf: EtfView,
 *   count_matches: number[], create_rule_file: null,
 *   get_gold_files: Record<Split, GoldFileView>, get_queue: DocumentView[],
 *   get_excerpt: DocumentView, save_spans: SaveResult, save_classes: SaveResult,
 *   undo_save: null, export_classes: string, import_classes: ImportResult,
 * }} Endpoints
 */

// The page's own types.

/**
 * @typedef {Record<string, string>} RouteParams
 * @typedef {Record<string, string | number | false | null | undefined>} RouteUpdate
 * @typedef {{
 *   node: HTMLElement, update(params: RouteParams): unknown, handleKey?(event: KeyboardEvent): void,
 * }} MountedView
 * @typedef {{title: string, mount(): MountedView}} View
 * @typedef {(
 *   description: string,
 *   endpoint: `${"add" | "remove"}_${"label" | "source"}` | "rename_label" | "set_weight"
 *     | "add_base_model",
 *   parameters: object,
 * ) => Promise<boolean>} SaveSetup
 */

/**
 * The data source of the shared views. The optional members exist only on the live page.
 * @typedef {{
 *   listDocuments(query: DocumentQuery): Promise<DocumentPage>,
 *   suggestPhrases(): Promise<Suggestion[]>,
 *   hasTrainGold?(): boolean,
 *   hasEndModelLabels?(): boolean,
 *   describeSample?(missingCount: number): string,
 *   renderDocumentActions?(doc: DocumentView): unknown,
 *   renderPhraseActions?(doc: DocumentView, span: LabelledSpan): unknown,
 *   renderSuggestionActions?(suggestion: Suggestion, index: number): unknown,
 *   renderRejectedNote?(): unknown,
 *   renderEndModelPanel?(): unknown,
 * }} Backend
 */

/**
 * An editor for the gold of one excerpt. It renders the saved gold and the model's predictions,
 * so it has no unsaved state. It saves by calling `saveGold`; with `isAccepted`, the next excerpt
 * or text follows.
 * @typedef {{
 *   node: HTMLElement, isComplete: boolean, accept(): unknown, chooseLabel(label: string): unknown,
 *   hasNextExcerpt?: boolean, selectedLabels?: string[], note?: string,
 *   handleKey?(key: string, shiftKey: boolean): unknown, deleteSpan?(span: LabelledSpan): unknown,
 *   pressToken?(token: number, shiftKey: boolean): unknown, dragToToken?(token: number): unknown,
 * }} GoldEditor
 * @typedef {{range?: {anchor: number, focus: number}, dragStart?: number}} TokenCursor
 * @typedef {{
 *   endpoint: "save_spans" | "save_classes", gold: object, description: string,
 *   isAccepted?: boolean,
 * }} GoldChange
 * @typedef {{
 *   saveGold(change: GoldChange): Promise<unknown>, cursor: TokenCursor,
 *   runStep(step: (editor: GoldEditor) => unknown): unknown,
 * }} GoldEditorContext
 * @typedef {{
 *   create(doc: DocumentView, context: GoldEditorContext): GoldEditor,
 *   keyPattern?: RegExp, shortcuts?: Record<string, string>, supportsCsv?: boolean,
 * }} GoldEditorType
 */

/**
 * @template Row
 * @typedef {{
 *   title: string, getValue(row: Row): any, render?(value: any, row: Row): unknown, hint?: string,
 *   isText?: boolean, hasDivider?: boolean,
 * }} Column
 */

/**
 * @template {string} Selector
 * @typedef {Selector extends `${infer Tag}.${string}` ? ElementOf<Tag>
 *   : Selector extends keyof HTMLElementTagNameMap ? HTMLElementTagNameMap[Selector]
 *   : HTMLElement} ElementOf
 */
