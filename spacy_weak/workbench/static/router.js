// The page's state is in the URL fragment, as in #documents?source=places&page=2.

import { createButton, createElement, getElement, setChildren } from "./dom.js";
import { formatNumber } from "./format.js";
import { summary } from "./state.js";

/** @type {Record<string, View>} */
let views = {};
/** @type {MountedView & {name: string} | undefined} */
let mountedView;

/** @param {Record<string, View>} viewsByName In the order of their tabs. */
export function startRouter(viewsByName) {
  views = viewsByName;
  history.scrollRestoration = "manual";
  addEventListener("scrollend", () => history.replaceState({ scrollY }, ""));
  addEventListener("popstate", () => renderRoute(true));
  addEventListener("keydown", (event) => mountedView?.handleKey?.(event));
}

/** @returns {{view: string, params: RouteParams}} */
export function getRoute() {
  const [, view = "", query] = location.hash.match(/^#?([^?]*)\??(.*)$/s) ?? [];
  return {
    view: Object.hasOwn(views, view) ? view : "overview",
    params: Object.fromEntries(new URLSearchParams(query)),
  };
}

/** @type {(view: string, params?: RouteUpdate) => string} */
function formatRoute(view, params = {}) {
  const entries = Object.entries(params).filter(([, value]) => value);
  const query = new URLSearchParams(entries.map(([name, value]) => [name, String(value)]));
  return query.size ? `#${view}?${query}` : `#${view}`;
}

/**
 * Write a route to the URL without rendering it. With `replace`, add no history entry.
 * @type {(view: string, params?: RouteUpdate, replace?: boolean) => void}
 */
export function writeRoute(view, params, replace = false) {
  const url = location.href.split("#")[0] + formatRoute(view, params);
  if (replace) history.replaceState(history.state, "", url);
  else history.pushState(null, "", url);
}

/** @type {(view: string, params?: RouteUpdate, replace?: boolean) => Promise<void>} */
export function openRoute(view, params, replace) {
  writeRoute(view, params, replace);
  return renderRoute();
}

/** @type {(changes: RouteUpdate, replace?: boolean) => Promise<void>} */
export function updateRoute(changes, replace) {
  const { view, params } = getRoute();
  return openRoute(view, { ...params, ...changes }, replace);
}

export async function renderRoute(restoreScroll = false) {
  if (!summary) return;
  const { view, params } = getRoute();
  const scrollOffset = history.state?.scrollY ?? 0;
  if (mountedView?.name !== view) {
    mountedView = { name: view, ...views[view].mount() };
    setChildren(getElement("main"), mountedView.node);
    const tabs = Object.entries(views).map(([name, { title }]) =>
      createLink(
        title,
        name,
        {},
        { "aria-current": name === view && "page", "data-key": name, "data-tab": name },
      ),
    );
    setChildren(getElement("nav"), tabs);
    restoreScroll = true;
  }
  await mountedView.update(params);
  if (restoreScroll) scrollTo(0, scrollOffset);
}

/**
 * Create a view that is rendered from scratch whenever the route or the summary changes.
 * @type {(title: string, render: (params: RouteParams) => unknown) => View}
 */
export function createStatelessView(title, render) {
  function mount() {
    const node = createElement("div");
    const update = (params) => setChildren(node, createElement("h2", title), render(params));
    return { node, update };
  }
  return { title, mount };
}

/** @type {(content: unknown, view: string, params?: RouteUpdate, attributes?: object) => HTMLElement} */
export function createLink(content, view, params, attributes = {}) {
  // In a notebook's iframe, the default action would load the notebook's own URL.
  function handleClick(event) {
    if (event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    openRoute(view, params);
  }
  const href = formatRoute(view, params);
  return createElement("a", { href, onclick: handleClick, ...attributes }, content);
}

/** @type {(page: number, pageCount: number) => HTMLElement | null} */
export function createPager(page, pageCount) {
  if (pageCount < 2) return null;
  const createPageButton = (text, target) =>
    createButton(text, () => updateRoute({ page: target > 1 && target, why: "" }), {
      disabled: target < 1 || target > pageCount,
      "data-key": `page${text}`,
    });
  return createElement(
    "div.pager",
    createPageButton("Previous", page - 1),
    createElement("span", `Page ${formatNumber(page)} of ${formatNumber(pageCount)}`),
    createPageButton("Next", page + 1),
  );
}

/** @param {string | undefined} text */
export const parsePositiveInteger = (text) => Math.max(Math.floor(Number(text)) || 1, 1);
