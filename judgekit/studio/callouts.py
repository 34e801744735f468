"""Layout of the part labels beside the reference image."""

from dataclasses import dataclass

from judgekit.studio.editing.views import PartView, Point, ProjectView

MAX_CALLOUTS_PER_SIDE = 9
# Fractions of the image size.
_MIN_LABEL_Y, _MAX_LABEL_Y = 0.05, 0.95
_COLUMN_HEIGHT = 0.9
_MIN_LABEL_SPACING = 0.085  # a fraction of the image height
_COLUMN_MARGIN = 0.02


@dataclass(frozen=True)
class PartCallout:
    """A part's label and the anchor that its leader line points to. `side` is "left" or "right"."""

    part: PartView
    anchor: Point
    side: str
    label_position: Point


def place_part_callouts(project_view: ProjectView) -> list[PartCallout]:
    """Return callouts for the parts that have an anchor, split evenly between the two sides of the figure.

    Each label is as close to its anchor's y coordinate as `_MIN_LABEL_SPACING` allows.
    """
    anchored_parts = [(part, part.anchor) for part in project_view.parts if part.anchor][: 2 * MAX_CALLOUTS_PER_SIDE]
    anchored_parts.sort(key=lambda pair: pair[1][0])
    center_x = sum(project_view.horizontal_extent) / 2
    left_count = sum(anchor[0] < center_x for _, anchor in anchored_parts)
    left_count = min(max(left_count, len(anchored_parts) // 2), (len(anchored_parts) + 1) // 2)
    column_xs = project_view.horizontal_extent[0] - _COLUMN_MARGIN, project_view.horizontal_extent[1] + _COLUMN_MARGIN
    callouts = []
    for side, x, group in zip(
        ("left", "right"), column_xs, (anchored_parts[:left_count], anchored_parts[left_count:]), strict=True
    ):
        group.sort(key=lambda pair: pair[1][1])
        label_ys = _space_labels(
            [anchor[1] for _, anchor in group], min(_MIN_LABEL_SPACING, _COLUMN_HEIGHT / max(len(group), 1))
        )
        callouts += [PartCallout(part, anchor, side, (x, y)) for (part, anchor), y in zip(group, label_ys, strict=True)]
    return callouts


def _space_labels(anchor_ys: list[float], min_spacing: float) -> list[float]:
    """Return the ascending `anchor_ys`, moved to be at least `min_spacing` apart and inside the vertical margins."""
    label_ys: list[float] = []
    for anchor_y in anchor_ys:
        label_ys.append(max(anchor_y, label_ys[-1] + min_spacing if label_ys else _MIN_LABEL_Y))
    max_y = _MAX_LABEL_Y
    for index in reversed(range(len(label_ys))):
        label_ys[index] = min(label_ys[index], max_y)
        max_y = label_ys[index] - min_spacing
    return label_ys
