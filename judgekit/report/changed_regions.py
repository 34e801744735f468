"""Estimation of each element's region from the difference between the reference and its variant."""

from collections.abc import Sequence

import cv2
import numpy as np

from judgekit.imaging.arrays import BinaryMask
from judgekit.imaging.boxes import crop_to_box, expand_box, round_box
from judgekit.imaging.foreground import compute_foreground_mask
from judgekit.imaging.morphology import dilate_mask, erode_mask, find_label_anchor
from judgekit.imaging.thumbnails import encode_thumbnail
from judgekit.imaging.transforms import Pixels, decode_image, get_size, resize_image
from judgekit.report.impact_shading import shade_by_impact
from judgekit.report.previews import MAX_SMALL_RUN_TRIALS, PreviewCache, ThumbnailLimit

MAX_ANCHORS = 10  # more rank markers would cover the figure
_CHANGE_THRESHOLD_LEVELS = 14  # of 255 in any channel; above the JPEG noise of a thumbnail, below a 16% desaturation
_REGION_SIZE_PX = 512
_FIGURE_LIMIT = ThumbnailLimit(900, 120_000)
_MARGIN_FRACTION = 0.05
_MIN_ANCHOR_DISTANCE_FRACTION = 0.075  # of the figure's longer side; about one marker's diameter


def find_changed_region(reference: Pixels, variant: Pixels) -> BinaryMask:
    """Return where the aligned `variant` differs from `reference`, without isolated pixels and one-pixel gaps."""
    red, green, blue, _ = cv2.split(cv2.absdiff(reference, resize_image(variant, get_size(reference))))
    difference = cv2.medianBlur(cv2.max(cv2.max(red, green), blue), 3)
    return erode_mask(dilate_mask(difference > _CHANGE_THRESHOLD_LEVELS, 1), 1)


def render_shaded_reference(
    reference_hash: str, changes: Sequence[tuple[int, str, float]], previews: PreviewCache, trial_count: int
) -> tuple[bytes, list[tuple[int, float, float]]]:
    """Return a JPEG of the shaded reference, cropped to the figure, and the `ShadedFigure.anchors` in it.

    `changes` holds the (rank, hash of an aligned image, impact) of each element, in rank order.
    """

    def load_reduced_pixels(image_hash: str) -> Pixels:
        if trial_count > MAX_SMALL_RUN_TRIALS:  # a large run has prepared its thumbnails already
            return decode_image(previews.get_thumbnail(image_hash, trial_count))
        return decode_image(previews.get_original(image_hash), min_side_px=_REGION_SIZE_PX)

    reference = load_reduced_pixels(reference_hash)
    foreground = compute_foreground_mask(reference)
    is_figure = np.ones(reference.shape[:2], np.bool_) if foreground is None else foreground > 0.5
    left, top, width, height = cv2.boundingRect(is_figure.view(np.uint8))
    box = expand_box((left, top, left + width, top + height), _MARGIN_FRACTION, get_size(reference))
    regions = []
    anchors: dict[int, tuple[int, int]] = {}
    for rank, image_hash, impact in changes:
        region = crop_to_box(find_changed_region(reference, load_reduced_pixels(image_hash)) & is_figure, box)
        if not region.any():
            continue
        regions.append((region.astype(np.float32), impact))
        if len(anchors) < MAX_ANCHORS:
            min_distance_px = _MIN_ANCHOR_DISTANCE_FRACTION * max(region.shape)
            anchors[rank] = find_label_anchor(region, anchors.values(), min_distance_px)
    pixels = decode_image(previews.get_original(reference_hash), min_side_px=_FIGURE_LIMIT.size_px)
    pixels = crop_to_box(pixels, round_box(np.multiply(box, len(pixels) / len(reference))))
    return encode_thumbnail(shade_by_impact(pixels, regions) if regions else pixels, *_FIGURE_LIMIT), [
        (rank, round(100 * x / (box[2] - box[0]), 1), round(100 * y / (box[3] - box[1]), 1))
        for rank, (x, y) in anchors.items()
    ]
