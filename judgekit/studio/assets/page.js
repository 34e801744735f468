// Sends requests and synchronizes the page with the server, replacing only the data-live regions that changed.
import { showToast } from "./toast.js";

const HTML_HEADERS = { accept: "text/html" };
const PENDING_TOAST_KEY = "judgekit.pendingToast";
// The HTML that the server last sent for each live region. The DOM cannot be compared, since scripts and users modify it.
const serverHtmlById = new Map([...document.querySelectorAll("[data-live]")].map((region) => [region.id, region.outerHTML]));
let taskQueue = Promise.resolve();
let pendingTaskCount = 0;

/** A failed request, with messages for the user. `status` is 0 if the server is unreachable, and undefined if nothing was sent. */
export class RequestError extends Error {
  constructor(messages, status) {
    super(messages.join(" "));
    Object.assign(this, { messages, status });
  }
}

/** Run tasks sequentially, so that each edit is sent with the version that the previous edit produced. */
export function enqueueTask(task) {
  pendingTaskCount++;
  taskQueue = taskQueue.then(task).catch(handleError).finally(() => pendingTaskCount--);
}

export const isBusy = () => pendingTaskCount > 0;

/** Show a RequestError in a toast, and report any other error to the console. */
export function handleError(error) {
  if (error instanceof RequestError) showToast(error.messages, { isError: true });
  else reportError(error);
}

/** Fetch `url`. Throws RequestError on failure, except that an HTML error page is returned like any other page. */
export async function sendRequest(url, options) {
  const response = await fetch(url, options).catch(() => {
    throw new RequestError(["The studio cannot be reached. Your work is saved; start it again with: judgekit studio"], 0);
  });
  if (response.status === 403) throw new RequestError(["The studio was started again. Open the new address that it printed."], 403);
  if (response.ok || options?.headers === HTML_HEADERS) return response;
  if (response.status === 413) throw new RequestError(["That is too much at once: the limit is 1 GB."], 413);
  const { problems: messages } = await response.json().catch(() => ({ problems: ["The studio could not read what was sent."] }));
  throw new RequestError(messages, response.status);
}

/** POST `body`, adding the project version and the selected part that the page currently shows. */
export function sendPostRequest(url, body = new FormData()) {
  for (const key of ["version", "part"]) body.set(key, document.body.dataset[key] ?? "");
  return sendRequest(url, { method: "POST", body });
}

/** Load `href` in place if it has the same path and live regions as this page, or else navigate. Then show `message`. */
export async function loadPage(href = location.href, { message, push } = {}) {
  const navigate = (targetUrl) => {
    if (message) sessionStorage.setItem(PENDING_TOAST_KEY, message);
    if (targetUrl) location.assign(targetUrl);
    else location.reload();
    return new Promise(() => {}); // never settles, so that no queued task runs while the page unloads
  };
  const url = new URL(href, location.href);
  if (url.pathname !== location.pathname) return navigate(url);
  const response = await sendRequest(url, { headers: HTML_HEADERS });
  const newDocument = new DOMParser().parseFromString(await response.text(), "text/html");
  const regions = [...newDocument.querySelectorAll("[data-live]")];
  const hasSameRegions = regions.length === serverHtmlById.size && regions.every((region) => serverHtmlById.has(region.id));
  if (response.redirected) return navigate(response.url);
  if (url.href !== location.href) history[push ? "pushState" : "replaceState"](null, "", url);
  if (!hasSameRegions || newDocument.body.dataset.page !== document.body.dataset.page) return navigate();
  await replaceRegions(regions.filter((region) => serverHtmlById.get(region.id) !== region.outerHTML), newDocument);
  if (message) showToast([message]);
}

async function replaceRegions(changedRegions, newDocument) {
  // Decode large images first, to avoid flicker.
  const largeImages = changedRegions.flatMap((region) => [...region.querySelectorAll(".spotlight, #preview")]);
  await Promise.allSettled(largeImages.map(({ src }) => Object.assign(new Image(), { src }).decode()));
  const isSamePart = newDocument.body.dataset.part === document.body.dataset.part;
  const focusedElement = document.activeElement;
  const focusedRegion = focusedElement.closest("[data-live]");
  for (const region of changedRegions) {
    serverHtmlById.set(region.id, region.outerHTML);
    const oldRegion = document.getElementById(region.id);
    const scrollOffsets = [oldRegion, ...oldRegion.querySelectorAll(".panel-body")].map((box) => [box.scrollLeft, box.scrollTop]);
    oldRegion.replaceWith(region);
    if (!isSamePart && region.id === "panel") continue;
    [region, ...region.querySelectorAll(".panel-body")].forEach((box, index) => box.scrollTo(...(scrollOffsets[index] ?? [0, 0])));
  }
  if (!focusedElement.isConnected) {
    const replacement = focusedElement.id && document.getElementById(focusedElement.id);
    (replacement || Object.assign(document.getElementById(focusedRegion.id), { tabIndex: -1 })).focus({ preventScroll: true });
    if (replacement && focusedElement.dataset.unsent) Object.assign(replacement, { value: focusedElement.value }).dataset.unsent = "yes";
  }
  Object.assign(document.body.dataset, newDocument.body.dataset);
  document.dispatchEvent(new CustomEvent("regionsreplaced", { detail: changedRegions }));
}

/** Show the message that loadPage saved before navigating, if any. */
export function showPendingToast() {
  const message = sessionStorage.getItem(PENDING_TOAST_KEY);
  sessionStorage.removeItem(PENDING_TOAST_KEY);
  if (message) showToast([message]);
}

/** Call `callback` for every element that matches `selector`, now and after each region replacement. */
export function onElementAdded(selector, callback) {
  const visitMatches = (roots) => {
    for (const root of roots) {
      if (root.matches?.(selector)) callback(root);
      for (const element of root.querySelectorAll(selector)) callback(element);
    }
  };
  visitMatches([document]);
  document.addEventListener("regionsreplaced", (event) => visitMatches(event.detail));
}
