// Make `button` copy the text of `source`. The text is also selected, in case the clipboard is unavailable.
function copyOnClick(button, source) {
  const label = button.textContent;
  button.addEventListener("click", async () => {
    getSelection().selectAllChildren(source);
    try {
      await navigator.clipboard.writeText(source.textContent);
      button.textContent = "Copied";
    } catch {
      button.textContent = "Selected: copy it now";
    }
    setTimeout(() => (button.textContent = label), 2000);
  });
  return button;
}
