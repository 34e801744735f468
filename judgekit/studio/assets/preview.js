// Live preview of a variant or a stack. One request is in flight at a time, and only the latest change is queued.
import { RequestError, sendRequest, sendPostRequest, onElementAdded } from "./page.js";
import { hideToast } from "./toast.js";

let isRendering = false;
let pendingForm = null;

function setCaption(text, { isUnsaved = false, isPlaceholder = false } = {}) {
  document.getElementById("variant-form").classList.toggle("pending", isUnsaved);
  document.getElementById("preview").classList.toggle("placeholder", isPlaceholder);
  Object.assign(document.getElementById("caption"), { textContent: text, className: isPlaceholder ? "preview-error" : "" });
}

async function schedulePreview(form) {
  pendingForm = form;
  if (isRendering) return;
  isRendering = true;
  while (pendingForm) {
    const currentForm = pendingForm;
    pendingForm = null;
    await renderPreview(currentForm).catch((error) => {
      if (!(error instanceof RequestError)) reportError(error);
      if (!currentForm.isConnected) return;
      const preview = document.getElementById("preview");
      preview.src = preview.closest(".image-pair").querySelector("img").src;
      setCaption(error.message, { isPlaceholder: true, isUnsaved: error.status === undefined });
    });
  }
  isRendering = false;
}

async function renderPreview(form) {
  const body = new FormData(form);
  if (body.get("way") === "describe") throw new RequestError(["A described edit is drawn when you run."]);
  const imageBlob = await (await sendPostRequest(form.dataset.preview, body)).blob();
  if (!form.isConnected) return;
  const preview = document.getElementById("preview");
  const previousUrl = preview.src;
  preview.src = URL.createObjectURL(imageBlob);
  URL.revokeObjectURL(previousUrl);
  setCaption("Preview, not added yet", { isUnsaved: true });
}

onElementAdded("#variant-form", (form) => {
  const showOperationFields = () => {
    const operation = new FormData(form).get("way");
    for (const fieldset of form.querySelectorAll("[data-operation]")) fieldset.hidden = fieldset.disabled = fieldset.dataset.operation !== operation;
  };
  const handleChange = ({ target }) => {
    if (target.matches("[type=text], textarea")) return;
    if (target.type === "range") {
      const valueLabel = target.previousElementSibling;
      valueLabel.textContent = `${target.value > 0 ? "+" : ""}${target.value}${valueLabel.dataset.unit}`.replace("-", "−");
    }
    if (target.type === "file" && target.files.length) target.closest(".drop-zone").querySelector("b").textContent = target.files[0].name;
    hideToast(); // any error message refers to the previous input
    showOperationFields();
    schedulePreview(form);
  };
  form.addEventListener("input", (event) => event.target.type === "range" && handleChange(event));
  form.addEventListener("change", (event) => event.target.type !== "range" && handleChange(event));
  showOperationFields();
});

// A saved variant can fail to render, for example if the part that it removes has become too large to inpaint.
onElementAdded("#preview, #strip img", (image) => {
  const showRenderError = async () => {
    if (image.src.startsWith("blob:")) return;
    const reason = await sendRequest(image.src).then(() => "", (error) => error.message);
    if (!reason || !image.isConnected) return;
    image.src = document.querySelector("#pair img").src;
    if (image.id === "preview") setCaption(reason, { isPlaceholder: true });
    else image.closest(".mat").classList.add("undrawable");
  };
  if (image.complete && !image.naturalWidth && image.loading !== "lazy") showRenderError();
  image.addEventListener("error", showRenderError, { once: true });
});

onElementAdded("#strip [aria-current]", (thumbnail) => {
  const strip = thumbnail.parentElement;
  const [left, right] = [thumbnail.offsetLeft, thumbnail.offsetLeft + thumbnail.offsetWidth - strip.clientWidth];
  strip.scrollLeft = Math.min(Math.max(strip.scrollLeft, right + 16), left - 16);
});
