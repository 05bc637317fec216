import { createButton, createElement } from "./dom.js";
import { formatPercent } from "./format.js";
import { getRoute, updateRoute } from "./router.js";

/** @typedef {{intensity: number, content: unknown, isError?: boolean}} HeatMapCell */

function createScrollRegion(name, table) {
  return createElement(
    "div.scroll",
    {
      tabindex: 0,
      role: "region",
      "aria-label": name,
      "data-scroll-key": name,
      "data-key": `scroll-${name}`,
    },
    table,
  );
}

/** @param {number | null} fraction */
export function createMeter(fraction, modifier = "") {
  if (fraction == null) return "";
  const style = `--fraction:${fraction.toFixed(3)}`;
  return createElement(`span.meter${modifier}`, { style }, formatPercent(fraction));
}

/**
 * Sort rows by a column. Rows without a value come last.
 * @template Row
 * @param {Row[]} rows
 * @param {Column<Row>} column
 * @param {boolean} isDescending
 */
function sortRows(rows, column, isDescending) {
  return rows.toSorted((firstRow, secondRow) => {
    const [a, b] = [column.getValue(firstRow), column.getValue(secondRow)];
    if (a == null || b == null) return Number(a == null) - Number(b == null);
    const order = column.isText ? String(a).localeCompare(b, "en", { numeric: true }) : a - b;
    return isDescending ? -order : order;
  });
}

/**
 * Create a table whose sort order is in the route.
 * @template Row
 * @param {string} name
 * @param {Column<Row>[]} columns
 * @param {Row[]} rows
 * @param {(row: Row) => Row[]} getSubrows Returns the rows that stay below `row`.
 */
export function createSortableTable(name, columns, rows, getSubrows = () => []) {
  const paramName = `sort-${name}`;
  const order = getRoute().params[paramName] ?? "";
  const isDescending = order.startsWith("-");
  const sortColumn = columns.find((column) => column.title === order.replace(/^-/, ""));
  const getClasses = (column) =>
    (column.isText ? ".text" : "") + (column.hasDivider ? ".divided" : "");

  const headers = columns.map((column) => {
    const sortsDescending = column === sortColumn ? !isDescending : !column.isText;
    const sortTable = () =>
      updateRoute({ [paramName]: (sortsDescending ? "-" : "") + column.title }, true);
    const direction = column === sortColumn && (isDescending ? "descending" : "ascending");
    const button = createButton(column.title, sortTable, {
      title: column.hint,
      "data-key": paramName + column.title,
    });
    return createElement(
      `th${getClasses(column)}`,
      { scope: "col", "aria-sort": direction },
      button,
    );
  });

  function renderRow(row, selector) {
    const cells = columns.map((column) => {
      const value = column.getValue(row);
      const content = column.render ? column.render(value, row) : formatPercent(value);
      return createElement(`td${getClasses(column)}`, content);
    });
    return createElement(selector, cells);
  }

  const body = (sortColumn ? sortRows(rows, sortColumn, isDescending) : rows).map((row) => [
    renderRow(row, "tr"),
    getSubrows(row).map((subrow) => renderRow(subrow, "tr.subrow")),
  ]);
  const head = createElement("thead", createElement("tr", headers));
  return createScrollRegion(
    name,
    createElement("table", { id: name }, head, createElement("tbody", body)),
  );
}

/** @param {HeatMapCell | null} cell */
function renderHeatMapCell(cell) {
  if (!cell) return createElement("td.cell");
  const selector = `td.cell${cell.intensity > 0.6 ? ".dark" : ""}${cell.isError ? ".bad" : ""}`;
  return createElement(
    selector,
    { style: `--fraction:${cell.intensity.toFixed(2)}` },
    cell.content,
  );
}

/**
 * @param {string} name
 * @param {unknown[]} rowTitles
 * @param {string[]} columnTitles
 * @param {(rowIndex: number, columnIndex: number) => HeatMapCell | null} getCell
 */
export function createHeatMap(name, rowTitles, columnTitles, getCell) {
  const selector = columnTitles.length > 8 || name === "agreement" ? "th.upright" : "th";
  const headers = columnTitles.map((title) =>
    createElement(selector, { scope: "col", title }, createElement("span", title)),
  );
  const rows = rowTitles.map((title, rowIndex) => {
    const cells = columnTitles.map((_, index) => renderHeatMapCell(getCell(rowIndex, index)));
    return createElement("tr", createElement("th", { scope: "row" }, title), cells);
  });
  const head = createElement("thead", createElement("tr", createElement("td"), headers));
  const body = createElement("tbody", rows);
  return createScrollRegion(name, createElement("table.heat", { "data-name": name }, head, body));
}

/** @param {number} fraction */
export function toPercentCell(fraction) {
  return fraction >= 0.005 ? { intensity: fraction, content: formatPercent(fraction, 0) } : null;
}

/**
 * Create the columns for precision, recall and F1.
 * @template Row
 * @param {string} prefix
 * @param {(row: Row) => Scores | undefined} getScores
 * @returns {Column<Row>[]}
 */
export function createScoreColumns(prefix, getScores) {
  return Object.entries({ P: "precision", R: "recall", F1: "f1" }).map(([title, metric]) => ({
    title: prefix + title,
    hint: metric,
    getValue: (row) => {
      const scores = getScores(row);
      // Without either, as for a veto list, F1 is undefined.
      return (scores?.precision ?? scores?.recall) == null ? null : scores?.[metric];
    },
    hasDivider: title === "P",
  }));
}
