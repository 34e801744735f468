"""Augmented views of a reference, which show how much images of the same character can vary."""

from collections.abc import Sequence

import cv2
import numpy as np

from judgekit.imaging.foreground import GREY, Figure, isolate_figure
from judgekit.imaging.transforms import get_size

ROTATION_DEGREES = 10  # a much larger angle changes the apparent style of pixel art
CLOSE_UP_FRACTION = 0.6  # fraction of the height that remains visible
_WARM_GAINS, _COOL_GAINS = (1, 0.8, 0.7, 1), (0.7, 0.8, 1, 1)


def augment_figure(figure: Figure) -> Sequence[Figure]:
    """Return two mirrored and rotated views of `figure`.

    A scene's views are also tinted, because its colors depend on the lighting, unlike those of an isolated figure.
    """
    if figure.segmentation_method == "not possible":
        return _augment_scene(figure, 2 * ROTATION_DEGREES, _WARM_GAINS), _augment_scene(
            figure, -2 * ROTATION_DEGREES, _COOL_GAINS
        )
    return _augment_cutout(figure, ROTATION_DEGREES, 1), _augment_cutout(figure, -ROTATION_DEGREES, CLOSE_UP_FRACTION)


def _augment_scene(scene: Figure, degrees: float, channel_gains: tuple[float, ...]) -> Figure:
    width, height = get_size(scene.pixels)
    transform = cv2.getRotationMatrix2D((width / 2, height * 0.4), degrees, 1 / CLOSE_UP_FRACTION)
    pixels = cv2.warpAffine(cv2.flip(scene.pixels, 1), transform, (width, height), borderMode=cv2.BORDER_REFLECT)
    return Figure(
        (pixels * np.array(channel_gains, np.float32)).astype(np.uint8), scene.mask, scene.segmentation_method
    )


def _augment_cutout(figure: Figure, degrees: float, visible_fraction: float) -> Figure:
    rows = slice(max(1, round(len(figure.mask) * visible_fraction)))
    width, height = get_size(figure.mask[rows])
    side_px = int(np.hypot(width, height)) + 2
    transform = np.array(cv2.getRotationMatrix2D((width / 2, height / 2), degrees, 1), np.float64)
    transform[:, 2] += (side_px - width) / 2, (side_px - height) / 2
    pixels = cv2.warpAffine(cv2.flip(figure.pixels[rows], 1), transform, (side_px, side_px), borderValue=(*GREY, 255))
    mask = cv2.warpAffine(cv2.flip(figure.mask[rows], 1), transform, (side_px, side_px))
    rotated = isolate_figure(np.asarray(pixels, np.uint8), np.asarray(mask, np.float32))
    return Figure(rotated.pixels, rotated.mask, figure.segmentation_method)
