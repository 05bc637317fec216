// User text reaches the page only through this module, as text nodes and attribute values.

/**
 * Create an element, as in `createElement("a.large", {href, onclick}, ...children)`.
 * Attributes and children that are false, null or undefined are omitted.
 * @template {string} Selector
 * @param {Selector} selector
 * @param {...any} children
 * @returns {ElementOf<Selector>}
 */
export function createElement(selector, ...children) {
  const [tagName, ...classNames] = selector.split(".");
  const node = document.createElement(tagName);
  if (classNames.length) node.className = classNames.join(" ");
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (value === false || value == null) continue;
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else node.setAttribute(name, value === true ? "" : value);
  }
  setChildren(node, children);
  return /** @type {ElementOf<Selector>} */ (node);
}

/**
 * Replace the children of `node`. The focus moves to the new element with the same `data-key`,
 * and a scroll offset to the one with the same `data-scroll-key`.
 * @param {HTMLElement} node
 * @param {...any} children
 */
export function setChildren(node, ...children) {
  const key =
    node.contains(document.activeElement) && document.activeElement?.getAttribute("data-key");
  const scrollOffsets = [
    ...(node.isConnected ? node.querySelectorAll("[data-scroll-key]") : []),
  ].map((old) => ({
    key: old.getAttribute("data-scroll-key") ?? "",
    left: old.scrollLeft,
    top: old.scrollTop,
  }));
  node.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
  for (const { key: scrollKey, ...offset } of scrollOffsets) {
    findElement(`[data-scroll-key="${CSS.escape(scrollKey)}"]`, node)?.scrollTo(offset);
  }
  if (key) findElement(`[data-key="${CSS.escape(key)}"]`, node)?.focus({ preventScroll: true });
}

/** @type {(selector: string, root?: ParentNode) => HTMLElement | null} */
export const findElement = (selector, root = document) => root.querySelector(selector);

/** Return an element of page.html. */
export const getElement = (selector) => /** @type {HTMLElement} */ (findElement(selector));

export const createNote = (...children) => createElement("p.note", ...children);

export function createButton(content, onclick, attributes = {}) {
  return createElement("button", { type: "button", onclick, ...attributes }, content);
}

export function createMetric(value, caption) {
  return createElement("div.metric", createElement("b", value), createElement("span", caption));
}

export function createPanel(title, ...children) {
  return createElement("section.panel", createElement("h3", title), ...children);
}

/**
 * Set the [value, text] options of `select`, and select `selectedValue` or else the first one.
 * @param {HTMLSelectElement} select
 * @param {string[][]} options
 * @param {string} [selectedValue]
 */
export function setOptions(select, options, selectedValue = "") {
  const current = [...select.options].map((option) => [option.value, option.textContent]);
  if (JSON.stringify(current) !== JSON.stringify(options)) {
    setChildren(
      select,
      options.map(([value, text]) => createElement("option", { value }, text)),
    );
  }
  select.value = options.some(([value]) => value === selectedValue)
    ? selectedValue
    : (options[0]?.[0] ?? "");
}

/** @param {string[]} names */
export const toOptions = (names) => names.map((name) => [name, name]);

/**
 * Return a function that calls `load`, and passes only the latest call's result to `render`.
 * @template Query, Result
 * @param {(query: Query) => Promise<Result>} load
 * @param {(result: Result, query: Query) => unknown} render
 * @returns {(query: Query) => Promise<void>}
 */
export function createLoader(load, render) {
  let callCount = 0;
  return async (query) => {
    const callNumber = ++callCount;
    const result = await load(query);
    if (callNumber === callCount) render(result, query);
  };
}
