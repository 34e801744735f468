// The URL fragment selects the character, so that a filtered view can be bookmarked or shared.
function applyCharacterFilter() {
  const links = [...document.querySelectorAll(".cast a")];
  const selectedLink = links.find((link) => link.hash === location.hash) ?? links[0];
  const view = selectedLink.hash.slice(1);
  for (const link of links) link.setAttribute("aria-current", link === selectedLink);
  for (const scene of document.querySelectorAll(".scene")) {
    scene.hidden = !scene.dataset.views.split(" ").includes(view);
  }
  for (const figure of document.querySelectorAll("[data-character]")) {
    figure.classList.toggle("unselected", view.startsWith("character") && figure.dataset.character !== view);
  }
  document.getElementById("empty-message").hidden = Boolean(document.querySelector(".scene:not([hidden])"));
}
addEventListener("hashchange", applyCharacterFilter);
applyCharacterFilter();
