// Selects a point on the reference by mouse, touch or keyboard. Points are [x, y] fractions of the image size.
import { submitForm } from "./forms.js";
import { sendPostRequest } from "./page.js";

const [canvas, pointer, hoverOverlay, zoomButton] = ["canvas", "pointer", "hover", "zoom-art"].map((id) => document.getElementById(id));
const crosshair = pointer.firstElementChild;
const ARROW_DIRECTIONS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
let position = [0.5, 0.5];

const clampFraction = (fraction) => Math.min(1, Math.max(0, fraction));
const positionElement = (element, [x, y]) => Object.assign(element.style, { left: `${100 * x}%`, top: `${100 * y}%` });

function submitClick(point, shouldSubtract) {
  const form = document.getElementById("click");
  const body = new FormData(form);
  body.set("x", point[0]);
  body.set("y", point[1]);
  if (shouldSubtract) body.set("brush", "remove");
  const ripple = Object.assign(document.createElement("span"), { className: `ripple ${body.get("brush")}` });
  positionElement(ripple, point);
  ripple.addEventListener("animationend", () => ripple.remove());
  pointer.append(ripple);
  submitForm(form, body);
}

function updatePosition(event) {
  const box = pointer.getBoundingClientRect();
  return (position = [clampFraction((event.clientX - box.left) / box.width), clampFraction((event.clientY - box.top) / box.height)]);
}

pointer.addEventListener("click", (event) => submitClick(updatePosition(event), event.shiftKey || event.altKey));
pointer.addEventListener("focus", () => positionElement(crosshair, position));
pointer.addEventListener("keydown", (event) => {
  const direction = ARROW_DIRECTIONS[event.key];
  if (direction) {
    const step = event.shiftKey ? 0.004 : 0.02;
    position = position.map((fraction, axis) => clampFraction(fraction + direction[axis] * step));
    positionElement(crosshair, position);
    crosshair.scrollIntoView({ block: "nearest", inline: "nearest" });
  } else if (event.key === "Enter" || event.key === " ") submitClick(position, event.shiftKey);
  else return;
  event.preventDefault();
});

zoomButton.addEventListener("click", () => {
  zoomButton.ariaPressed = canvas.classList.toggle("enlarged");
  const [x, y] = document.getElementById("marks").dataset.anchor?.split(" ") ?? position;
  canvas.scrollTo(x * canvas.scrollWidth - canvas.clientWidth / 2, y * canvas.scrollHeight - canvas.clientHeight / 2);
});
addEventListener("keydown", (event) => {
  if (event.key === "z" && !(event.ctrlKey || event.metaKey || event.target.matches("[type=text]"))) zoomButton.click();
});

for (const type of ["pointerover", "focusin"]) {
  addEventListener(type, (event) => {
    const url = event.pointerType !== "touch" && event.target.closest?.("[data-spotlight]")?.dataset.spotlight;
    hoverOverlay.hidden = !url;
    if (url) hoverOverlay.src = url;
  });
}
document.addEventListener("regionsreplaced", () => (hoverOverlay.hidden = true));

sendPostRequest(pointer.dataset.prepare).catch(() => {}); // the first click repeats this step and reports any error
