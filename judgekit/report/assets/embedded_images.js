"use strict";

// Each image is embedded once. Every other <img> that shows it copies its src from that element.
function resolveImages(container) {
  for (const image of container.querySelectorAll("img[data-image]:not([src])")) {
    image.src = document.getElementById(`image-${image.dataset.image}`).src;
  }
}

for (const section of document.querySelectorAll("section:not(#review)")) resolveImages(section);
