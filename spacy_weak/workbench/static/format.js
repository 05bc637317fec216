/** @param {number} value */
export const formatNumber = (value) => value.toLocaleString("en");

/** @type {(count: number, noun: string) => string} */
export function formatCount(count, noun) {
  const pluralSuffix = noun.endsWith("ch") ? "es" : "s";
  return `${formatNumber(count)} ${noun}${count === 1 ? "" : pluralSuffix}`;
}

/** @param {number | null | undefined} fraction */
export const formatPercent = (fraction, digits = 1) =>
  fraction == null ? "" : (100 * fraction).toFixed(digits);

/** @param {string} digits */
export const addSign = (digits) => (Number(digits) < 0 ? "−" : "+") + digits.replace("-", "");
