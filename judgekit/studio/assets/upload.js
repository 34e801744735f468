// Routes files dropped or pasted anywhere on the page to the drop zone under the pointer, or else to the default one.
import { sendPostRequest, onElementAdded } from "./page.js";

const findDropZone = (target) =>
  target.closest?.(".drop-zone") ?? document.querySelector(".drop-zone.default-target, fieldset:not([hidden]) > .drop-zone");

function highlightDropZone(zone) {
  for (const other of document.querySelectorAll(".drop-zone")) other.classList.toggle("over", other === zone);
}

function assignFiles(zone, files) {
  const input = zone?.querySelector("input");
  if (!input || !files.length) return;
  input.files = files;
  input.dispatchEvent(new Event("change", { bubbles: true }));
}

addEventListener("dragover", (event) => {
  event.preventDefault(); // otherwise the browser navigates to the dropped file
  highlightDropZone(findDropZone(event.target));
});
addEventListener("dragleave", (event) => event.relatedTarget || highlightDropZone(null));
addEventListener("drop", async (event) => {
  event.preventDefault();
  highlightDropZone(null);
  assignFiles(findDropZone(event.target), await readDroppedFiles(event.dataTransfer));
});
addEventListener("paste", (event) => assignFiles(findDropZone(event.target), event.clipboardData.files));

onElementAdded("#start", (form) => {
  const [dialog, input, thumbnailList] = ["dialog", "[type=file]", ".selected-files"].map((selector) => form.querySelector(selector));
  input.addEventListener("change", () => {
    const files = [...input.files];
    if (!files.length) return;
    thumbnailList.replaceChildren(...files.slice(0, 24).map(createThumbnail));
    form.querySelector(".upload-kind").hidden = files.length < 2;
    form.querySelector(".form-errors").hidden = true;
    const suggestedName = files[0].name.replace(/\.[^.]*$/, "").match(/\p{L}{3,}/u)?.[0] ?? "";
    form.elements.name.value = suggestedName.slice(0, 1).toUpperCase() + suggestedName.slice(1);
    if (files.length === 1 && files[0].type.startsWith("image/")) {
      sendPostRequest(`${form.getAttribute("action")}/ahead`, new FormData(form)).catch(() => {}); // submitting the form reports any error
    }
    if (!dialog.open) dialog.showModal();
    form.elements.name.select();
  });
  dialog.addEventListener("close", () => dialog.open || form.reset());
  form.addEventListener("reset", () => dialog.close());
});

function createThumbnail(file, index) {
  const createElement = (tag, properties) => Object.assign(document.createElement(tag), properties);
  const image = createElement("img", { src: URL.createObjectURL(file), alt: file.name });
  image.addEventListener("error", () => image.replaceWith(createElement("b", { textContent: file.name })));
  const label = createElement("label", { title: file.name });
  label.append(createElement("input", { type: "radio", name: "first", value: index, checked: !index }), image);
  return label;
}

/** Return the dropped files. A dropped directory is expanded to its files, without hidden and system files. */
async function readDroppedFiles({ items, files }) {
  const directory = [...items].map((item) => item.webkitGetAsEntry()).find((entry) => entry?.isDirectory);
  if (!directory) return files;
  const [reader, transfer] = [directory.createReader(), new DataTransfer()];
  for (let entries; (entries = await new Promise((resolve, reject) => reader.readEntries(resolve, reject))).length; ) {
    for (const entry of entries.filter(({ isFile, name }) => isFile && !/^(\.|thumbs\.db$|desktop\.ini$)/i.test(name))) {
      transfer.items.add(await new Promise((resolve, reject) => entry.file(resolve, reject)));
    }
  }
  return transfer.files;
}
