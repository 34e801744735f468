// Polls the server for the progress of a running job, and for changes to the character's files on disk.
import { sendRequest, enqueueTask, isBusy, loadPage } from "./page.js";

const POLL_INTERVAL_MS = 500;
const TICKS_PER_VERSION_CHECK = 3;
let tickCount = 0;
let isPolling = false;

async function pollServer() {
  const { versionUrl, version } = document.body.dataset;
  if (document.querySelector("[data-poll]")) return enqueueTask(() => loadPage());
  if (!versionUrl || ++tickCount % TICKS_PER_VERSION_CHECK) return;
  const latest = await (await sendRequest(versionUrl)).json();
  const isStillCurrent = !isBusy() && version === document.body.dataset.version;
  if (isStillCurrent && latest.version !== version) enqueueTask(() => loadPage(undefined, { message: "The files changed on disk. This is the new version." }));
}

setInterval(async () => {
  if (isPolling || isBusy() || document.hidden) return;
  isPolling = true;
  await pollServer().catch(() => {}); // the user's next action reports any error
  isPolling = false;
}, POLL_INTERVAL_MS);

// A page restored from the back/forward cache may be stale, or have its task queue blocked by loadPage's navigation.
addEventListener("pageshow", (event) => event.persisted && location.reload());
