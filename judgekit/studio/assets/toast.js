// Shows one toast at a time at the bottom of the window. An error stays until it is dismissed.
const MIN_DURATION_MS = 4000;
const DURATION_PER_CHARACTER_MS = 80;
const toast = document.getElementById("toast");
let hideTimer;

export const createParagraphs = (messages) => messages.map((textContent) => Object.assign(document.createElement("p"), { textContent }));

export function showToast(messages, { isError = false, isBusy = false } = {}) {
  clearTimeout(hideTimer);
  toast.hidden = false;
  toast.className = `toast ${isError ? "error" : isBusy ? "busy" : ""}`;
  toast.firstElementChild.replaceChildren(...createParagraphs(messages));
  if (!isError && !isBusy) hideTimer = setTimeout(hideToast, Math.max(MIN_DURATION_MS, DURATION_PER_CHARACTER_MS * messages.join("").length));
}

export function hideToast() {
  toast.hidden = true;
}

toast.querySelector("button").addEventListener("click", hideToast);
