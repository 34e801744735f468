// The viewer's comparison modes (side by side, wipe, flip, changes) and zoom.
if (viewer) {
  const HINTS = {
    flip: "Click the picture or press F to flip.",
    changes: "Amber moved a little; purple was replaced.",
    difference: "Black is unchanged; the brighter, the more it changed.",
  };
  const viewButtons = [...viewer.querySelectorAll(".views button")];
  const zoomButton = document.getElementById("zoom");
  const hint = Object.assign(document.createElement("small"), { id: "stage-hint" });
  const wipeSlider = Object.assign(document.createElement("input"), { id: "wipe", type: "range", ariaLabel: "Wipe" });
  let selectedView = "side";
  let currentCase;

  const updateLayout = () => {
    const isAligned = currentCase.classList.contains("aligned");
    let view = selectedView;
    // A large run has difference maps for its first cases only. The others use the CSS "difference" blend mode.
    if (view === "changes" && !currentCase.querySelector(".map")) view = isAligned ? "difference" : "side";
    viewer.dataset.view = view;
    viewer.classList.toggle("overlaid", ["wipe", "flip", "difference"].includes(view));
    for (const button of viewButtons) button.ariaPressed = button.dataset.view === selectedView;
    const lacksMap = selectedView === "changes" && !isAligned;
    hint.textContent = lacksMap ? "No change map: these pictures do not line up." : HINTS[view];
    hint.hidden = !hint.textContent;
    wipeSlider.hidden = view !== "wipe";
    currentCase.querySelector(".stage").append(wipeSlider, hint);
  };

  const selectView = (view) => {
    const isRepeatedFlip = view === "flip" && selectedView === "flip";
    viewer.classList.toggle("flipped", isRepeatedFlip && !viewer.classList.contains("flipped"));
    selectedView = view;
    updateLayout();
  };

  const updateWipePosition = () => viewer.style.setProperty("--wipe", `${wipeSlider.value}%`);

  viewer.addEventListener("casechange", (event) => {
    currentCase = event.detail;
    updateLayout();
  });
  for (const button of viewButtons) button.addEventListener("click", () => selectView(button.dataset.view));
  zoomButton.addEventListener("click", () => (zoomButton.ariaPressed = viewer.classList.toggle("zoomed")));
  wipeSlider.addEventListener("input", updateWipePosition);
  viewer.addEventListener("click", (event) => {
    if (!event.target.closest(".stage figure")) return;
    if (selectedView === "flip") selectView("flip");
    else if (selectedView !== "wipe") zoomButton.click();
  });
  viewer.addEventListener("pointermove", (event) => {
    const bounds = event.target.closest(".stage figure > div")?.getBoundingClientRect();
    if (!bounds) return;
    const x = (100 * (event.clientX - bounds.left)) / bounds.width;
    viewer.style.setProperty("--x", `${x}%`);
    viewer.style.setProperty("--y", `${(100 * (event.clientY - bounds.top)) / bounds.height}%`);
    if (selectedView !== "wipe") return;
    wipeSlider.value = x;
    updateWipePosition();
  });
  addEventListener("keydown", (event) => {
    if (!isShortcut(event)) return;
    const key = event.key.toLowerCase();
    const view = { s: "side", w: "wipe", f: "flip", c: "changes" }[key];
    if (view) selectView(view);
    if (key === "z") zoomButton.click();
  });
}
