// Says what to do next, in a project that has no source or no vote yet.

import { createElement, setChildren } from "../dom.js";
import { createLink } from "../router.js";
import { summary } from "../state.js";
import { project } from "./project.js";

function renderNextStep() {
  const emptyFile = project.files.find((file) => !file.rule_count);
  const labelLink = createLink("label some texts", "label");
  if (!summary.sources.length && !project.files.length) {
    const setupLink = createLink("Add a source under Set-up", "setup");
    return ["This project has no source yet. ", setupLink, ", or ", labelLink, "."];
  }
  if (!emptyFile || summary.sources.some((row) => row.votes)) return null;
  const ruleLink = createLink(`Add a rule to ${emptyFile.source}`, "rules", {
    file: emptyFile.name,
  });
  return ["No source votes yet. ", ruleLink, ", or ", labelLink, "."];
}

/**
 * Return `view` with the next step above it.
 * @param {View} view
 * @returns {View}
 */
export function addNextStepHint(view) {
  function mount() {
    const mounted = view.mount();
    const hint = createElement("div");
    function update(params) {
      const content = renderNextStep();
      setChildren(hint, content && createElement("p.notice", createElement("span", content)));
      return mounted.update(params);
    }
    return { ...mounted, node: createElement("div", hint, mounted.node), update };
  }
  return { ...view, mount };
}
