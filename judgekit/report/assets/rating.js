// The rating page. Answers are saved to the server if `form.served`, and otherwise to localStorage.
"use strict";

// Input is ignored for this long after an action: longer than a double tap, shorter than a first impression.
const DEBOUNCE_MS = 450;

const getElement = (id) => document.getElementById(id);
const form = JSON.parse(getElement("form-data").textContent);
const storageKey = `judgekit-rating-${form.token}`;
let state = form.progress;
let currentScreen, currentTrialId;
let isBusy = false;

class RequestError extends Error {}

const findUnansweredPair = () => form.pairs.find(([id]) => !state.answers[id]);
const getAnsweredIds = () => form.pairs.map(([id]) => id).filter((id) => state.answers[id]);
const canUndo = () => form.canUndo && getAnsweredIds().length > 0;

function showError(text) {
  getElement("error-message").textContent = text;
  getElement("error-message").hidden = !text;
}

function withStorage(callback) {
  try {
    callback(localStorage);
  } catch {
    showError("This browser keeps no progress. Save your answers before you close the page.");
  }
}

const loadState = () => withStorage((storage) => (state = JSON.parse(storage.getItem(storageKey)) ?? state));
const saveState = () => withStorage((storage) => storage.setItem(storageKey, JSON.stringify(state)));
const reportConflict = () => showError("That pair was dealt with in another tab, so this tab has caught up instead.");

async function postJson(path, payload) {
  const response = await fetch(path, { method: "POST", body: JSON.stringify(payload) });
  if (response.status === 409) reportConflict();
  else if (!response.ok) throw new RequestError(await response.text());
  return response.json();
}

async function setFamiliarity(knew) {
  if (form.served) return (state = await postJson("knew", { knew }));
  loadState();
  state.knew_character = knew;
  saveState();
}

// The page advances only after the change is saved.
async function setAnswer(id, rating) {
  const previousRating = state.answers[id] ?? null;
  if (form.served) return (state = await postJson("answer", { id, was: previousRating, rating }));
  loadState();
  if (JSON.stringify(state.answers[id] ?? null) !== JSON.stringify(previousRating)) return reportConflict();
  state.answers[id] = rating; // null marks an undo, which the answers file lists so that an import withdraws the answer
  saveState();
}

async function finishRating() {
  if (form.served) {
    const { next } = await postJson("finish", null);
    currentScreen = "closed";
    if (next) location.replace(next);
    return;
  }
  loadState();
  const answersFile = {
    token: form.token,
    knew_character: state.knew_character,
    answers: Object.fromEntries(getAnsweredIds().map((id) => [id, state.answers[id].answer])),
    unsure: getAnsweredIds().filter((id) => !state.answers[id].sure),
    undone: Object.keys(state.answers).filter((id) => !state.answers[id]),
  };
  const blob = new Blob([JSON.stringify(answersFile, null, 2)], { type: "application/json" });
  const download = `answers-${form.token.slice(0, 8)}.json`;
  Object.assign(document.createElement("a"), { href: URL.createObjectURL(blob), download }).click();
}

const createAnswerAction = (answer, sure) => () => setAnswer(currentTrialId, { answer, sure });
const undoAnswer = () => canUndo() && setAnswer(getAnsweredIds().at(-1), null);
const ACTIONS = {
  welcome: { y: () => setFamiliarity(true), n: () => setFamiliarity(false) },
  pair: {
    y: createAnswerAction("same", true),
    Y: createAnswerAction("same", false),
    N: createAnswerAction("different", false),
    n: createAnswerAction("different", true),
    u: undoAnswer,
    finish: finishRating,
  },
  done: { u: undoAnswer, finish: finishRating },
};

async function renderScreen() {
  if (currentScreen !== "closed") {
    currentScreen = state.knew_character === null ? "welcome" : findUnansweredPair() ? "pair" : "done";
  }
  if (currentScreen === "pair") {
    const pair = findUnansweredPair();
    // Disable all actions until the image has loaded, so that an unseen image cannot be rated.
    currentScreen = undefined;
    getElement("candidate").src = pair[1];
    await getElement("candidate").decode();
    [currentScreen, currentTrialId] = ["pair", pair[0]];
    getElement("count").textContent = `Picture ${form.pairs.indexOf(pair) + 1} of ${form.pairs.length}`;
    document.querySelector("progress").value = getAnsweredIds().length;
  }
  for (const section of document.querySelectorAll("section")) section.hidden = section.id !== currentScreen;
  for (const button of document.querySelectorAll('[data-key="u"]')) button.disabled = !canUndo();
}

function setBusy(value) {
  isBusy = value;
  for (const button of document.querySelectorAll("button")) button.ariaDisabled = value;
}

async function runAction(action, delayMs = DEBOUNCE_MS) {
  if (isBusy || !action) return;
  setBusy(true);
  showError("");
  try {
    await action();
    await renderScreen();
  } catch (error) {
    if (error instanceof RequestError) showError(error.message);
    else if (form.served)
      showError("judgekit has stopped answering. Your earlier answers are saved: start it again to go on.");
    else showError("This page is damaged. Ask for a new copy.");
  }
  setTimeout(setBusy, delayMs, false);
}

addEventListener("click", (event) => runAction(ACTIONS[currentScreen]?.[event.target.closest("button")?.dataset.key]));
addEventListener("keydown", (event) => {
  if (event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  // Only Shift selects "unsure"; Caps Lock is ignored.
  const key = event.key === "Backspace" ? "u" : event.shiftKey ? event.key.toUpperCase() : event.key.toLowerCase();
  runAction(ACTIONS[currentScreen]?.[key]);
});
// A page restored from the back/forward cache would show its answers without asking the server whose turn it is.
addEventListener("pageshow", (event) => event.persisted && form.served && currentScreen !== "closed" && location.reload());

getElement("welcome-reference").src = getElement("reference").src;
runAction(() => form.served || loadState(), 0);
