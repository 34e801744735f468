// Entry point: loads the modules that the current page needs.
import { showPendingToast } from "./page.js";
import "./forms.js";
import "./upload.js";
import "./polling.js";

showPendingToast();
document.querySelector(".top nav [aria-current]")?.scrollIntoView({ block: "nearest", inline: "center" });

const iframe = document.querySelector("iframe");
if (iframe) {
  const resizeIframe = () => (iframe.style.height = `${iframe.contentDocument.documentElement?.offsetHeight + 2}px`);
  iframe.addEventListener("load", resizeIframe);
  addEventListener("resize", resizeIframe);
  resizeIframe();
}

if (document.getElementById("pointer")) await import("./selection.js");
if (document.getElementById("variant-form")) await import("./preview.js");
document.body.classList.add("ready");
