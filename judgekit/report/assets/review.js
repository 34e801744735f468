// Selects the viewer's current trial through filters, step buttons, keys and links.
const viewer = document.getElementById("viewer");

if (viewer) {
  const INITIAL_TILE_COUNT = 24;
  const tiles = [...document.querySelectorAll("#tiles .tile")];
  const [verdictFilter, elementFilter, positionOutput, moreButton, previousButton, nextButton, noMatchMessage] = [
    "verdict-filter", "element-filter", "position", "more-tiles", "previous", "next", "no-match",
  ].map((id) => document.getElementById(id));
  const getCase = (tile) => document.getElementById(tile.hash.slice(1));
  let matchingTiles = tiles;
  let currentTile;
  let maxTiles = INITIAL_TILE_COUNT;

  const selectTile = (tile) => {
    if (currentTile) {
      currentTile.removeAttribute("aria-current");
      getCase(currentTile).classList.remove("current");
    }
    currentTile = tile;
    const index = matchingTiles.indexOf(tile);
    positionOutput.value = `${index + 1} of ${matchingTiles.length}`;
    previousButton.disabled = index <= 0;
    nextButton.disabled = index === matchingTiles.length - 1;
    noMatchMessage.hidden = Boolean(tile);
    if (!tile) return;
    tile.setAttribute("aria-current", "true");
    resolveImages(getCase(tile));
    getCase(tile).classList.add("current");
    viewer.dispatchEvent(new CustomEvent("casechange", { detail: getCase(tile) }));
  };

  const applyFilters = () => {
    const matchesFilter = (values, select) => !select.value || values.split(" ").includes(select.value);
    for (const tile of tiles) {
      const { verdict, elements } = tile.dataset;
      tile.hidden = !(matchesFilter(verdict, verdictFilter) && matchesFilter(elements, elementFilter));
    }
    matchingTiles = tiles.filter((tile) => !tile.hidden);
    for (const tile of tiles) getCase(tile).classList.toggle("filtered-out", tile.hidden);
    const labels = [verdictFilter, elementFilter]
      .filter((select) => select.value)
      .map((select) => select.selectedOptions[0].text);
    document.getElementById("printed-filter").textContent = labels.length ? `Only: ${labels.join(", ")}` : "";
    matchingTiles.forEach((tile, index) => tile.classList.toggle("over-limit", index >= maxTiles));
    document.getElementById("tiles").classList.add("filtered");
    moreButton.hidden = matchingTiles.length <= maxTiles;
    moreButton.textContent = `Show all ${matchingTiles.length} pictures`;
  };

  const moveSelection = (offset) => {
    const tile = matchingTiles[matchingTiles.indexOf(currentTile) + offset];
    if (!tile) return;
    selectTile(tile);
    history.replaceState(null, "", tile.hash);
  };

  const openFragment = (hash) => {
    const tile = tiles.find((candidate) => candidate.hash === hash);
    if (!tile) return false;
    if (tile.hidden) {
      verdictFilter.value = elementFilter.value = "";
      applyFilters();
    }
    selectTile(tile);
    viewer.scrollIntoView();
    return true;
  };

  for (const select of [verdictFilter, elementFilter]) {
    select.addEventListener("change", () => {
      applyFilters();
      selectTile(matchingTiles[0]);
      history.replaceState(null, "", currentTile?.hash ?? "#review");
    });
  }
  moreButton.addEventListener("click", () => {
    maxTiles = Infinity;
    applyFilters();
  });
  previousButton.addEventListener("click", () => moveSelection(-1));
  nextButton.addEventListener("click", () => moveSelection(1));
  addEventListener("hashchange", () => openFragment(location.hash));
  // A link to the current fragment fires no hashchange event.
  addEventListener("click", (event) => {
    if (event.target.closest("a")?.hash === location.hash) openFragment(location.hash);
  });
  addEventListener("keydown", (event) => {
    const offset = { ArrowLeft: -1, ArrowRight: 1, k: -1, j: 1 }[event.key];
    // A filter keeps the focus after a selection. Left and right step; up and down still change the filter.
    const isFilterArrowKey = event.key.startsWith("Arrow") && [verdictFilter, elementFilter].includes(event.target);
    if (!offset || !isShortcut(event, isFilterArrowKey)) return;
    event.preventDefault();
    moveSelection(offset);
    if (currentTile) openFragment(currentTile.hash);
  });
  // Printing does not wait for images, so those of the printed cases are resolved in advance.
  addEventListener("load", () => document.querySelectorAll(".case.printable").forEach(resolveImages));
  addEventListener("DOMContentLoaded", () => {
    applyFilters();
    if (!openFragment(location.hash)) selectTile(tiles[0]);
  });
}

function isShortcut(event, allowInField = false) {
  const isInField = event.target.matches("input, textarea, select, .scroll");
  return !(event.ctrlKey || event.metaKey || event.altKey || (isInField && !allowInField));
}
