// The entry point of the live page, whose data comes from the server.

import { startActions } from "./live/actions.js";
import { callApi, showApiError } from "./live/api.js";
import { renderDocumentActions } from "./live/gold_card.js";
import { labellingView } from "./live/labelling.js";
import {
  renderPhraseActions,
  renderRejectedNote,
  renderSuggestionActions,
  suggestPhrases,
  updateSelectionToolbar,
} from "./live/phrases.js";
import { hasEndModelLabels, pollServer, project, renderEndModelPanel } from "./live/project.js";
import { rulesView } from "./live/rules.js";
import { setupView } from "./live/setup.js";
import { addNextStepHint } from "./live/setup_hints.js";
import { pollTraining, trainingView } from "./live/training.js";
import { startRouter } from "./router.js";
import { setBackend } from "./state.js";
import { documentsView } from "./views/documents.js";
import { overviewView } from "./views/overview.js";
import { sourcesView } from "./views/sources.js";
import { suggestionsView } from "./views/suggestions.js";

setBackend({
  listDocuments: (query) => callApi("list_documents", query),
  hasTrainGold: () => project.train_count > 0,
  suggestPhrases,
  hasEndModelLabels,
  renderDocumentActions,
  renderPhraseActions,
  renderSuggestionActions,
  renderRejectedNote,
  renderEndModelPanel,
});
startRouter({
  overview: addNextStepHint(overviewView),
  sources: addNextStepHint(sourcesView),
  documents: addNextStepHint(documentsView),
  rules: rulesView,
  label: labellingView,
  train: trainingView,
  more: addNextStepHint(suggestionsView),
  setup: setupView,
});
startActions();
addEventListener("unhandledrejection", showApiError);
document.addEventListener("selectionchange", updateSelectionToolbar);
pollServer();
pollTraining();
