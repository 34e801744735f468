"""Remove a small part by inpainting from its surroundings, and reject a fill that would be visible.

Each connected component of the part is filled by linear interpolation along parallel strokes. The stroke direction is
the one whose endpoint colors match best, so that a seam or a fold continues across the hole. If the endpoints differ in
every direction, the fill would smear and is rejected.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from judgekit.imaging.arrays import BinaryMask, FloatArray
from judgekit.imaging.color import to_lab
from judgekit.imaging.foreground import compute_foreground_mask
from judgekit.imaging.transforms import Mask, Pixels
from judgekit.records.errors import InputError, make_input_error

type Coordinates = NDArray[np.intp]  # shape (2, count): rows, then columns

_MAX_AREA_FRACTION = 0.06  # of the figure's area
_MAX_THICKNESS_FRACTION = 0.11  # of the figure's longer side
_MAX_COMPONENT_COUNT = 60
_MAX_ENDPOINT_DELTA_E = 14.0  # CIELAB distance between a stroke's endpoints
_MAX_MISMATCH_FRACTION = 0.1  # a slightly curved seam leaves a few mismatched strokes
_DIRECTION_SAMPLE_COUNT = 250  # pixels sampled per component to choose the direction
_DIRECTIONS = np.array([(np.sin(angle), np.cos(angle)) for angle in np.linspace(0, np.pi, 24, endpoint=False)])


@dataclass(frozen=True)
class FillStrokes:
    """The pixels that fill one connected component, each interpolated between a start and an end pixel."""

    target_coordinates: Coordinates
    start_coordinates: Coordinates
    end_coordinates: Coordinates
    interpolation_weights: FloatArray  # from 0 at the start to 1 at the end


def get_fill_rejection_reason(pixels: Pixels, mask: Mask) -> str | None:
    """Return the user-facing reason why `mask` cannot be filled, or None if it can."""
    try:
        plan_fill(pixels, mask)
    except InputError as error:
        return str(error)
    return None


def plan_fill(pixels: Pixels, mask: Mask | BinaryMask) -> list[FillStrokes]:
    """Return the strokes that fill each connected component of `mask`.

    Raises InputError, with a user-facing reason, if the mask is empty or the fill would be visible.
    """
    foreground, part_mask = compute_foreground_mask(pixels), mask > 0.5
    if not part_mask.any():
        raise make_input_error("The part selects no pixel of the picture.")
    figure_mask = np.ones_like(part_mask) if foreground is None else foreground > 0.5
    del foreground  # frees a float array of the image's size
    figure_side_px = max(cv2.boundingRect(figure_mask.view(np.uint8))[2:])
    if np.count_nonzero(part_mask) > _MAX_AREA_FRACTION * np.count_nonzero(figure_mask):
        raise _make_fill_error("This part is too large to fill from around it")
    line_width_px = max(2, round(figure_side_px / 110))  # wider than a bold outline
    left, top, width, height = cv2.boundingRect(part_mask.view(np.uint8))
    origin = np.maximum([[top - 4 * line_width_px], [left - 4 * line_width_px]], 0)
    window = np.s_[origin[0, 0] : top + height + 4 * line_width_px, origin[1, 0] : left + width + 4 * line_width_px]
    pixels, part_mask, figure_mask = pixels[window], _fill_small_holes(part_mask[window]), figure_mask[window]
    if _compute_distance_map(~part_mask).max() * 2 > _MAX_THICKNESS_FRACTION * figure_side_px:
        raise _make_fill_error("This part is too large to fill from around it")
    distances = _compute_distance_map(part_mask)
    component_count, component_labels = cv2.connectedComponents((distances <= line_width_px + 1).view(np.uint8))
    if component_count - 1 > _MAX_COMPONENT_COUNT:
        raise _make_fill_error("This part is scattered over too much of the picture to be filled")
    margins = np.unique(np.rint(np.linspace(1, line_width_px + 1, 4))) + 0.5
    plan = []
    for component in range(1, component_count):
        coordinates = np.array(np.nonzero(component_labels == component))
        # Use the smallest margin that covers the part's outline and its antialiased edge.
        for margin in margins:
            if strokes := _plan_strokes(
                pixels, distances <= margin, coordinates[:, distances[*coordinates] <= margin], line_width_px
            ):
                if np.mean(
                    ~figure_mask[*strokes.start_coordinates] & figure_mask[*strokes.target_coordinates]
                ) > _MAX_MISMATCH_FRACTION and _is_attached(coordinates, figure_mask, distances):
                    raise _make_fill_error(
                        "This part makes the figure's outline, and a fill would leave a bite out of it"
                    )
                plan.append(
                    FillStrokes(
                        strokes.target_coordinates + origin,
                        strokes.start_coordinates + origin,
                        strokes.end_coordinates + origin,
                        strokes.interpolation_weights,
                    )
                )
                break
        else:
            raise _make_fill_error("Other colors or lines meet at this part, and a fill would smear them")
    return plan


def apply_fill(pixels: Pixels, plan: list[FillStrokes]) -> Pixels:
    """Return a copy of `pixels` with the strokes of `plan` interpolated in premultiplied alpha."""
    result = np.array(pixels)
    for strokes in plan:
        start, end = (
            pixels[*coordinates].astype(np.float32)
            for coordinates in (strokes.start_coordinates, strokes.end_coordinates)
        )
        start_weights, end_weights = (
            (1 - strokes.interpolation_weights[:, None]) * start[:, 3:],
            strokes.interpolation_weights[:, None] * end[:, 3:],
        )
        color = (start_weights * start[:, :3] + end_weights * end[:, :3]) / np.maximum(
            start_weights + end_weights, 1e-6
        )
        result[*strokes.target_coordinates] = np.rint(np.column_stack([color, start_weights + end_weights]))
    return result


def _plan_strokes(pixels: Pixels, hole: BinaryMask, targets: Coordinates, line_width_px: int) -> FillStrokes | None:
    """Return strokes through `targets` in the best direction, or None if every direction would smear."""
    samples = targets[:, :: targets.shape[1] // _DIRECTION_SAMPLE_COUNT + 1]
    directions = np.repeat(_DIRECTIONS.T, samples.shape[1], axis=1)
    start, end = (
        _trace_to_boundary(hole, np.tile(samples, len(_DIRECTIONS)), direction)
        for direction in (directions, -directions)
    )
    # The image border is not a valid endpoint.
    endpoint_differences = _compute_color_distances(pixels, start, end) + 100 * (hole[*start] | hole[*end])
    # An endpoint that differs from the pixels just beyond it lies on the part's own outline.
    outward_differences = [
        _compute_color_distances(pixels, ends, _clip_coordinates(hole, ends + line_width_px * direction))
        for ends, direction in ((start, directions), (end, -directions))
    ]
    costs = endpoint_differences + 0.2 * np.hypot(*(start - end)) / line_width_px
    mean_costs, mismatch_fractions, outline_fractions = (
        values.reshape(len(_DIRECTIONS), -1).mean(axis=1)
        for values in (
            costs,
            endpoint_differences > _MAX_ENDPOINT_DELTA_E,
            np.minimum(*outward_differences) > _MAX_ENDPOINT_DELTA_E,
        )
    )
    is_acceptable = (mismatch_fractions <= _MAX_MISMATCH_FRACTION) & (outline_fractions < 0.25)
    if not is_acceptable.any():
        return None
    best_direction = np.broadcast_to(
        _DIRECTIONS[np.where(is_acceptable, mean_costs, np.inf).argmin(), :, None], targets.shape
    )
    start, end = (_trace_to_boundary(hole, targets, direction) for direction in (best_direction, -best_direction))
    start_distances, end_distances = np.hypot(*(start - targets)), np.hypot(*(end - targets))
    weights = start_distances / np.maximum(start_distances + end_distances, 1)
    # A stroke with mismatched endpoints copies the nearer one, because a hard edge is less visible than a blur.
    weights = np.where(_compute_color_distances(pixels, start, end) > _MAX_ENDPOINT_DELTA_E, np.rint(weights), weights)
    return FillStrokes(targets, start, end, np.where(hole[*start], 1, np.where(hole[*end], 0, weights)))


def _fill_small_holes(part_mask: BinaryMask) -> BinaryMask:
    """Add the small holes in `part_mask`, such as highlights, which would otherwise be smeared across the fill."""
    _, hole_labels, stats, _ = cv2.connectedComponentsWithStats(
        np.pad(~part_mask, 1, constant_values=True).view(np.uint8), connectivity=4
    )
    is_enclosed = stats[:, cv2.CC_STAT_AREA] < np.count_nonzero(part_mask) / 2
    is_enclosed[hole_labels[0, 0]] = False
    return np.asarray(part_mask | is_enclosed[np.asarray(hole_labels[1:-1, 1:-1], np.intp)])


def _is_attached(component: Coordinates, figure: BinaryMask, distances: FloatArray) -> bool:
    return bool(figure[*component][distances[*component] > distances[*component].max() - 1].any())


def _trace_to_boundary(hole: BinaryMask, targets: Coordinates, directions: FloatArray) -> Coordinates:
    """Return the first pixel outside `hole` along each direction, or the last pixel of the image."""
    ends, active_indices = targets.copy(), np.arange(targets.shape[1])
    for distance in range(1, sum(hole.shape)):
        positions = np.rint(targets[:, active_indices] + distance * directions[:, active_indices])
        ends[:, active_indices] = coordinates = _clip_coordinates(hole, positions)
        active_indices = active_indices[hole[*coordinates] & (coordinates == positions).all(axis=0)]
        if not len(active_indices):
            break
    return ends


def _clip_coordinates(mask: BinaryMask, coordinates: FloatArray) -> Coordinates:
    return np.asarray(np.rint(coordinates).clip(0, np.c_[list(mask.shape)] - 1), np.intp)


def _compute_color_distances(pixels: Pixels, first: Coordinates, second: Coordinates) -> FloatArray:
    first_colors, second_colors = pixels[*first], pixels[*second]
    alpha = np.array([first_colors[:, 3], second_colors[:, 3]]) / 255
    return np.asarray(
        np.linalg.norm(to_lab(first_colors) - to_lab(second_colors), axis=1) * alpha.min(axis=0)
        + 100 * np.ptp(alpha, axis=0)
    )


def _compute_distance_map(mask: BinaryMask) -> FloatArray:
    return np.asarray(cv2.distanceTransform((~mask).view(np.uint8), cv2.DIST_L2, 5), np.float32)


def _make_fill_error(reason: str) -> InputError:
    return make_input_error(f"{reason}. To remove it you need layers, an image model or your own picture without it.")
