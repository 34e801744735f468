"""English names for colors."""

import colorsys

from judgekit.imaging.color import to_complex_chroma, to_lab
from judgekit.imaging.transforms import Rgb

# The exclusive upper bound of each name's HSV hue, in degrees.
_NAME_BY_MAX_HUE = {
    12: "red",
    40: "orange",
    68: "yellow",
    160: "green",
    192: "teal",
    252: "blue",
    295: "purple",
    342: "pink",
}
_PASTEL_NAMES = {"red": "pink", "orange": "peach", "yellow": "cream"}
_MAX_GRAY_CHROMA = 8  # in CIELAB


def get_color_name(rgb: Rgb) -> str:
    """Return a snake_case name such as "dark_blue"."""
    lab = to_lab(rgb)
    lightness, chroma = lab[0], abs(to_complex_chroma(lab))
    prefix = "dark_" if lightness < 35 else "light_" if lightness > 75 else ""
    if chroma < _MAX_GRAY_CHROMA:
        return "black" if lightness < 18 else "white" if lightness > 90 else f"{prefix}gray"
    hue = 360 * colorsys.rgb_to_hsv(*rgb)[0]
    name = next((name for max_hue, name in _NAME_BY_MAX_HUE.items() if hue < max_hue), "red")
    if name == "orange" and lightness <= 72 and (lightness < 45 or chroma < 50):
        return f"{prefix}brown"
    if name == "yellow" and lightness < 60:
        return f"{prefix}olive"
    if name in _PASTEL_NAMES and lightness > 68 and chroma < 45:
        return _PASTEL_NAMES[name]
    return name if name in _PASTEL_NAMES and prefix == "light_" else prefix + name
