/** @type {Summary} Undefined until the project is loaded. */
export let summary;

/** @type {Backend} */
export let backend;

/** @param {Summary} value */
export function setSummary(value) {
  summary = value;
}

/** @param {Backend} value */
export function setBackend(value) {
  backend = value;
}
