"""Propose the parts of an image automatically."""

from collections.abc import Collection, Iterator

import numpy as np

from judgekit.imaging.color import compute_delta_e, to_complex_chroma, to_hex, to_lab
from judgekit.imaging.transforms import Mask, Rgb
from judgekit.records.errors import make_input_error
from judgekit.records.parts import Part
from judgekit.vision.color.dominant_color import find_dominant_color
from judgekit.vision.segmentation.foreground_probability import compute_border_fractions
from judgekit.vision.segmentation.labeling import generate_part_name, select_label
from judgekit.vision.segmentation.prepared_image import PreparedImage
from judgekit.vision.segmentation.superpixels import SuperpixelMask
from judgekit.vision.segmentation.zero_shot_labels import LABELS

CACHE_VERSION = 2  # increment when the proposals for an image could change
MAX_PARTS = 14
_MIN_AREA_FRACTION = 0.001  # of the figure
_MIN_LABELED_AREA_FRACTION = 0.005  # below this, a label alone does not qualify a part
_MIN_UNLABELED_AREA_FRACTION = 0.02  # a smaller unlabeled part must contrast with its surroundings
_MAX_BORDER_FRACTION = 0.3  # of a scene's top and upper side borders; more may be background
_MIN_CONTRAST_DELTA_E = 22  # CIEDE2000


def list_proposed_parts(image: PreparedImage) -> list[Part]:
    """Return at most MAX_PARTS parts, largest first."""
    return list(iter_proposed_parts(image))


def iter_proposed_parts(image: PreparedImage) -> Iterator[Part]:
    """Yield at most MAX_PARTS parts, largest first, so that only one source-size mask is in memory at a time."""
    areas_px = np.bincount(image.part_labels, image.superpixels.areas_px * image.is_character)
    names: list[str] = []
    for part_index in np.argsort(-areas_px, kind="stable")[
        : np.count_nonzero(areas_px > _MIN_AREA_FRACTION * areas_px.sum())
    ]:
        selection = (image.part_labels == part_index) & image.is_character
        label = _predict_label(image, selection)
        if (
            label
            and label not in names
            and (label == "eyes" or areas_px[part_index] > _MIN_LABELED_AREA_FRACTION * areas_px.sum())
        ) or _is_distinct_part(image, selection):
            part = _build_part(image, selection, image.to_source_mask(selection), label, names)
            names.append(part.name)
            yield part
        if len(names) == MAX_PARTS:
            return


def describe_mask(image: PreparedImage, mask: Mask, existing_names: Collection[str]) -> Part:
    """Return `mask` as a part whose name is not in `existing_names`. Raises InputError if it misses the figure."""
    coverage = image.superpixels.compute_means(image.transform.to_working_mask(mask))
    if not coverage.any():
        raise make_input_error("the mask selects nothing of the character; click on the part first")
    selection = coverage >= coverage.max() / 2
    return _build_part(image, selection, mask, _predict_label(image, selection), existing_names)


def _build_part(
    image: PreparedImage, selection: SuperpixelMask, mask: Mask, label: str | None, existing_names: Collection[str]
) -> Part:
    superpixels, rgb = image.superpixels, _find_part_color(image, selection)
    figure_centroids = superpixels.centroids[image.is_character | selection]
    centroid = np.average(superpixels.centroids[selection], axis=0, weights=superpixels.areas_px[selection])
    relative_center = (centroid - figure_centroids.min(axis=0) + 1e-9) / (np.ptp(figure_centroids, axis=0) + 2e-9)
    name = generate_part_name(label, rgb, relative_center, existing_names)
    return Part(name, mask, _compute_area_fraction(image, selection), to_hex(rgb), recognized=name == label)


def _predict_label(image: PreparedImage, selection: SuperpixelMask) -> str | None:
    if image.transform.is_scene and compute_border_fractions(image.superpixels) @ selection > _MAX_BORDER_FRACTION:
        return None
    if label := select_label(
        image.compute_label_probabilities(selection.astype(np.intp))[1], _compute_area_fraction(image, selection)
    ):
        return label
    return "skin" if _contains_face_skin(image, selection) else None


def _contains_face_skin(image: PreparedImage, selection: SuperpixelMask) -> bool:
    """Return whether `selection` has a skin tone and includes a face.

    The model labels bare arms as the adjacent clothing, more often for darker skin, so the face is better evidence.
    """
    segment_labels, chroma = (
        image.segments.labels,
        complex(to_complex_chroma(to_lab(_find_part_color(image, selection)))),
    )
    segment_fractions = np.bincount(segment_labels, image.superpixels.area_fractions * selection)
    facial_probabilities = image.segment_label_probabilities[
        :, [LABELS.index(name) for name in ("skin", "eyes", "mouth", "glasses", "beard")]
    ]
    face_fraction = segment_fractions @ (facial_probabilities.sum(axis=1) > 0.55)
    hair_probability = np.average(image.segment_label_probabilities[:, LABELS.index("hair")], weights=segment_fractions)
    is_skin_tone = 4 < abs(chroma) < 48 and 20 < np.angle(chroma, deg=True) < 105
    return bool(is_skin_tone and hair_probability < 0.3 and face_fraction > max(0.012, 0.15 * segment_fractions.sum()))


def _is_distinct_part(image: PreparedImage, selection: SuperpixelMask) -> bool:
    """Return whether `selection` is a part, as opposed to enclosed background, an outline or scattered shadows."""
    superpixels, background_color, rgb = (
        image.superpixels,
        image.transform.background_color,
        _find_part_color(image, selection),
    )
    if background_color and max(abs(np.subtract(rgb, background_color))) <= 2:
        return False
    if _compute_area_fraction(image, selection) >= _MIN_UNLABELED_AREA_FRACTION:
        return True
    surroundings = (
        (superpixels.average_neighbors(superpixels.average_neighbors(selection * 1.0)) > 0)
        & ~selection
        & ~superpixels.is_line
    )
    borders_background = (
        image.transform.is_scene and (surroundings & ~image.is_character).sum() > 0.2 * surroundings.sum()
    )
    if (
        borders_background
        or not surroundings.any()
        or len(np.unique(superpixels.label_components(selection * 1)[selection])) > 12
    ):
        return False
    has_contrast = compute_delta_e(to_lab(rgb), to_lab(_find_part_color(image, surroundings))) > _MIN_CONTRAST_DELTA_E
    return bool(
        has_contrast
        and np.average(superpixels.line_strength[selection], weights=superpixels.areas_px[selection]) < 0.25
        and max(rgb) > 60
    )


def _compute_area_fraction(image: PreparedImage, selection: SuperpixelMask) -> float:
    return float(
        image.superpixels.areas_px @ selection / (image.superpixels.areas_px @ (image.is_character | selection))
    )


def _find_part_color(image: PreparedImage, selection: SuperpixelMask) -> Rgb:
    fill_selection = selection & ~image.superpixels.is_line
    return find_dominant_color(
        image.transform.pixels,
        image.superpixels.to_pixel_mask(fill_selection if fill_selection.any() else selection).astype(np.float32),
    )
