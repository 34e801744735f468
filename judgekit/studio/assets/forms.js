// Submits forms with fetch, and follows links to the same path without a reload.
import { RequestError, sendRequest, handleError, enqueueTask, isBusy, sendPostRequest, loadPage, onElementAdded } from "./page.js";
import { hideToast, createParagraphs, showToast } from "./toast.js";

/** Queue a POST of `body` to the form's action, then load the page that the response names or display its errors. */
export function submitForm(form, body) {
  form.ariaBusy = "true";
  for (const field of form.querySelectorAll("[data-unsent]")) delete field.dataset.unsent;
  const errorContainer = form.querySelector(".form-errors");
  enqueueTask(async () => {
    hideToast();
    if (errorContainer) errorContainer.hidden = true;
    const busyTimer = setTimeout(() => errorContainer || showToast([form.dataset.busy ?? "Working…"], { isBusy: true }), 900);
    try {
      const { to: nextUrl, say: message } = await (await sendPostRequest(form.getAttribute("action"), body)).json().finally(() => clearTimeout(busyTimer));
      hideToast();
      if ("clears" in form.dataset && !form.querySelector("[data-unsent]")) form.reset();
      await loadPage(nextUrl || undefined, { message });
    } catch (error) {
      clearTimeout(busyTimer);
      if (!(error instanceof RequestError)) throw error;
      if (error.status === 409) await loadPage();
      if (form.querySelector("[type=checkbox]") && "onChange" in form.dataset) form.reset();
      if (!errorContainer) throw error;
      errorContainer.hidden = false;
      errorContainer.replaceChildren(...createParagraphs(error.messages));
    } finally {
      form.ariaBusy = null;
      if ("onChange" in form.dataset) for (const input of form.querySelectorAll("[type=file]")) input.value = "";
    }
  });
}

addEventListener("submit", (event) => {
  event.preventDefault();
  // In a form that submits on change, Enter fires both "change" and "submit"; ariaBusy prevents a duplicate request.
  if (!event.target.ariaBusy) submitForm(event.target, new FormData(event.target, event.submitter));
});

addEventListener("input", ({ target }) => {
  if (target.matches("[type=text]")) target.dataset.unsent = "yes";
});

addEventListener("change", ({ target }) => {
  const inputType = target.form?.dataset.onChange;
  if (inputType === undefined || (inputType && inputType !== target.type) || !target.isConnected) return;
  if (target.form.reportValidity()) submitForm(target.form, new FormData(target.form));
});

addEventListener("click", (event) => {
  const link = event.target.closest("a[href]");
  if (!link || link.target || link.download || link.hash || event.ctrlKey || event.metaKey || event.shiftKey) return;
  if (link.pathname !== location.pathname && !isBusy()) return;
  event.preventDefault();
  enqueueTask(() => loadPage(link.href, { push: true }));
});

let renderedSearch = location.search;
document.addEventListener("regionsreplaced", () => (renderedSearch = location.search));
addEventListener("popstate", () => location.search === renderedSearch || enqueueTask(() => loadPage()));

addEventListener("keydown", (event) => {
  if (event.target.matches("[type=text], [type=number], textarea")) return;
  if (event.key === "Escape") document.querySelector("[data-escape]")?.click();
  if (event.key === "z" && (event.ctrlKey || event.metaKey)) document.getElementById("undo")?.click();
});

onElementAdded("[data-load]", (container) => {
  const loadFragment = async () => container.replaceChildren(document.createRange().createContextualFragment(await (await sendRequest(container.dataset.load)).text()));
  loadFragment().catch(handleError);
});
