"""The color scale of impact, shared by the shaded figure and the chart. It imports no imaging library."""

from itertools import pairwise

# (impact in points, sRGB). The scale is absolute, so that two characters can be compared, and darkens monotonically,
# so that it is readable with any color vision. Most stops are under 50, like the recorded panel's impacts.
IMPACT_COLOR_STOPS = (
    (0, (253, 236, 178)),
    (10, (250, 200, 96)),
    (25, (240, 128, 56)),
    (45, (202, 48, 80)),
    (100, (112, 32, 128)),
)


def get_impact_rgb(impact: float) -> tuple[int, int, int]:
    """Return the sRGB color of `impact`, which is clamped to the range from 0 to 100."""
    impact = min(max(impact, 0), 100)
    (low, low_rgb), (high, high_rgb) = next(pair for pair in pairwise(IMPACT_COLOR_STOPS) if impact <= pair[1][0])
    weight = (impact - low) / (high - low)
    red, green, blue = (round(start + weight * (end - start)) for start, end in zip(low_rgb, high_rgb, strict=True))
    return red, green, blue


def get_impact_hex(impact: float) -> str:
    """Return the color of `impact` as "#rrggbb"."""
    return f"#{bytes(get_impact_rgb(impact)).hex()}"
