// The top of the Label screen: the choice of split, the CSV buttons and the unfinished texts.

import { createButton, createElement, createNote, setChildren } from "../dom.js";
import { formatCount, formatNumber } from "../format.js";
import { createLink } from "../router.js";
import { runAction, runInOrder } from "./actions.js";
import { callApi } from "./api.js";

/** @typedef {{onImport(): unknown, onUndo(): unknown}} ImportCallbacks Neither is awaited. */

// `purpose` is the split's value in the route.
export const SPLITS = {
  train: {
    purpose: "learn",
    use: "learn from",
    description:
      "Diverse texts, which together cover the most frequent words of the corpus. " +
      "Their gold fine-tunes the end model, and fits the combiner.",
  },
  dev: {
    purpose: "measure",
    use: "measure with",
    description:
      "A random sample of the corpus. Its gold gives the scores, and is never learned from.",
  },
};

/** @param {Split} split */
const getCsvStem = (split) => `labels-to-${SPLITS[split].purpose}`;

/** @type {(file: File) => Promise<string>} */
function readBase64(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(String(reader.result).split(",")[1] ?? "");
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(file);
  });
}

/** @param {Split} split */
async function downloadCsv(split) {
  const csv = await runInOrder(() => callApi("export_classes", { split }));
  const href = URL.createObjectURL(new Blob([csv], { type: "text/csv" }));
  createElement("a", { href, download: `${getCsvStem(split)}.csv` }).click();
}

/** @type {(file: File, openSplit: Split, callbacks: ImportCallbacks) => Promise<boolean>} */
function importCsv(file, openSplit, { onImport, onUndo }) {
  const splits = /** @type {Split[]} */ (Object.keys(SPLITS));
  const split = splits.find((name) => file.name.startsWith(getCsvStem(name))) ?? openSplit;
  return runAction({
    description: `Import ${file.name}`,
    async save() {
      const content = await readBase64(file);
      const result = await callApi("import_classes", { split, name: file.name, content });
      onImport();
      return result;
    },
    undo: ({ edits }) => callApi("undo_save", { edits }).then(() => void onUndo()),
    hasChanges: ({ edits }) => edits.length > 0,
    formatMessage: ({ row_count: rowCount, cleared_count: clearedCount, edits }) =>
      `${file.name} has ${formatCount(rowCount, "text")}; ` +
      `saved the ${formatNumber(edits.length)} that changed` +
      (clearedCount ? `, with ${formatCount(clearedCount, "label")} cleared.` : "."),
  });
}

/** @param {GoldFileView} file */
function renderGoldNotice({ path, error, unset_variable: variable }) {
  if (error) return createElement("div.notice.failure", error);
  if (!variable) return null;
  const content = [
    "This gold goes to ",
    createElement("code", path),
    ". For the workflow to use it, set ",
    createElement("code", `${variable}: "${path}"`),
    " in project.yml.",
  ];
  return createElement("div.notice", createElement("span", content));
}

/** @type {(file: GoldFileView, split: Split) => unknown} */
function renderUnfinishedTexts({ unfinished, unfinished_count: count }, split) {
  const items = unfinished.map(({ key, start, text }) => {
    const params = { purpose: SPLITS[split].purpose, doc: key, from: start && start + 1 };
    return createElement("li", createLink(text, "label", params, { "data-key": key, dir: "auto" }));
  });
  return [
    createElement("summary", { "data-key": "unfinished" }, formatCount(count, "unfinished text")),
    createElement("ul", items),
    count > items.length && createNote(`These are the first ${formatNumber(items.length)}.`),
  ];
}

/**
 * @param {ImportCallbacks & {supportsCsv?: boolean, onDone(): unknown}} options `onDone` follows
 *   each use of a CSV button.
 */
export function createGoldHeader({ supportsCsv, onDone, ...callbacks }) {
  /** @type {Split} */
  let openSplit = "train";
  let renderedState = "";
  const tabs = createElement("div.switch");
  const notes = createElement("div");
  const unfinishedList = createElement("details.unfinished", { hidden: true });
  const fileInput = createElement("input", {
    type: "file",
    accept: ".csv,.tsv",
    hidden: true,
    onchange({ target }) {
      onDone();
      if (target.files.length) importCsv(target.files[0], openSplit, callbacks);
      target.value = "";
    },
  });
  function handleDownload() {
    onDone();
    return downloadCsv(openSplit);
  }
  const csvButtons = createElement(
    "span.end.row",
    createButton("Download CSV", handleDownload),
    createButton("Import CSV", () => fileInput.click()),
    fileInput,
  );

  /** @type {(files: Record<Split, GoldFileView>, split: Split) => void} */
  function render(files, split) {
    const state = JSON.stringify([files, split]);
    if (state === renderedState) return;
    [renderedState, openSplit] = [state, split];
    const links = Object.entries(SPLITS).map(([name, { purpose, use }]) =>
      createLink(
        [`To ${use}`, createElement("b", formatNumber(files[name].count))],
        "label",
        { purpose },
        { "aria-current": name === split && "true", "data-key": name },
      ),
    );
    setChildren(tabs, links);
    setChildren(notes, createNote(SPLITS[split].description), renderGoldNotice(files[split]));
    setChildren(unfinishedList, renderUnfinishedTexts(files[split], split));
    unfinishedList.hidden = !files[split].unfinished_count;
  }

  const row = createElement("div.row", tabs, supportsCsv && csvButtons);
  return { node: createElement("div.gold-header", row, notes), unfinishedList, render };
}
