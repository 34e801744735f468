"""Working images of a figure, and thumbnails of its parts."""

from collections.abc import Mapping

import cv2
import numpy as np

from judgekit.imaging.arrays import BinaryMask
from judgekit.imaging.foreground import GREY, Figure, compute_foreground_mask
from judgekit.imaging.morphology import dilate_mask
from judgekit.imaging.thumbnails import encode_thumbnail
from judgekit.imaging.transforms import Mask, Pixels, compute_fitted_size, flatten_alpha, get_size, resize_mask
from judgekit.vision.color.working_image import WorkingImage

CROP_SIDE_PX = 112
_MIN_CROP_SIDE_PX = 40  # in working pixels; a crop of a button alone would be a blur of one color


def crop_figure_and_regions(reference: Pixels, regions: Mapping[str, Mask]) -> tuple[Figure, dict[str, Mask]]:
    """Return the figure in `reference` and its declared `regions`, all cropped to the figure's bounding box."""
    foreground = compute_foreground_mask(reference)
    mask = np.ones(reference.shape[:2], np.float32) if foreground is None else foreground
    left, top, width, height = cv2.boundingRect((mask >= 0.5).view(np.uint8))
    window = np.s_[top : top + height, left : left + width]
    pixels = np.ascontiguousarray(flatten_alpha(reference, GREY)[window])
    figure = Figure(pixels, np.ascontiguousarray(mask[window]), "not possible" if foreground is None else "alpha")
    return figure, {name: np.ascontiguousarray(region[window]) for name, region in regions.items()}


def is_cut_out(figure: Figure) -> bool:
    """Return whether `figure` had a transparent or plain background, so that it is assumed unlit by default."""
    return figure.segmentation_method in ("alpha", "plain background")


def build_working_image(figure: Figure, size_reference: WorkingImage | None = None) -> WorkingImage:
    """Return a working image that uses the figure's own mask, since grey clothes match the grey background."""
    image = WorkingImage(figure.pixels, size_reference)
    mask = resize_mask(figure.mask, image.size)
    image.foreground_mask = mask >= 0.9 * mask.max()
    return image


def replace_pixels(image: WorkingImage, pixels: Pixels) -> WorkingImage:
    """Return a working image of `pixels` with the size and foreground mask of `image`."""
    result = WorkingImage(pixels, image)
    result.foreground_mask = image.foreground_mask
    return result


def encode_part_crop(image: WorkingImage, part_mask: BinaryMask | None = None) -> bytes:
    """Return a square JPEG thumbnail of `part_mask`, or of the whole figure, with the rest of the figure faded."""
    part_mask = image.foreground_mask if part_mask is None or not part_mask.any() else part_mask
    grey = np.full_like(image.pixels, GREY[0])
    pixels = np.where(dilate_mask(image.foreground_mask, 1)[..., None], image.pixels, grey)
    pixels = np.where(
        dilate_mask(part_mask, 2)[..., None], pixels, np.asarray(cv2.addWeighted(pixels, 0.2, grey, 0.8, 0), np.uint8)
    )
    rows, columns = np.nonzero(part_mask)
    (top, bottom), (left, right) = (np.quantile(index, [0.04, 0.96]) for index in (rows, columns))
    side_px = max(_MIN_CROP_SIDE_PX, 1.25 * max(bottom - top, right - left))
    resized_size = compute_fitted_size(get_size(pixels), max(1, round(max(get_size(pixels)) * CROP_SIDE_PX / side_px)))
    scale = CROP_SIDE_PX / side_px
    translation = np.array(
        [[1, 0, (CROP_SIDE_PX - (left + right) * scale) / 2], [0, 1, (CROP_SIDE_PX - (top + bottom) * scale) / 2]]
    )
    resized = cv2.resize(pixels, resized_size, interpolation=cv2.INTER_AREA)
    square = cv2.warpAffine(resized, translation.round(), (CROP_SIDE_PX, CROP_SIDE_PX), borderValue=(*GREY, 255))
    return encode_thumbnail(np.asarray(square, np.uint8), CROP_SIDE_PX)
