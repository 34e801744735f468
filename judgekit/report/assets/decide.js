// Adds decision and reason fields and a copy button to the current case's `judgekit decide` command.
const quoteForShell = (text) => `'${text.replaceAll("'", `'"'"'`)}'`;

const createCopyButton = (code) =>
  copyOnClick(Object.assign(document.createElement("button"), { textContent: "Copy" }), code);

viewer?.addEventListener("casechange", (event) => {
  const container = event.detail.querySelector(".decide");
  if (!container || container.querySelector(".fields")) return;
  const fields = document.getElementById("decide-fields").content.firstElementChild.cloneNode(true);
  const [decisionSelect, reasonInput] = fields.children;
  const defaultReason = container.querySelector(".reason").textContent;
  fields.addEventListener("input", () => {
    for (const span of container.querySelectorAll(".choice")) span.textContent = decisionSelect.value;
    const reason = reasonInput.value.trim() ? quoteForShell(reasonInput.value) : defaultReason;
    for (const span of container.querySelectorAll(".reason")) span.textContent = reason;
  });
  container.firstElementChild.after(fields);
  for (const code of container.querySelectorAll("code")) code.after(createCopyButton(code));
});
