"""A reference's named parts, and how to match each in another image."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from judgekit.imaging.arrays import BinaryMask
from judgekit.imaging.color import Lab
from judgekit.imaging.foreground import Figure
from judgekit.imaging.transforms import Mask, Pixels
from judgekit.vision.color.color_clusters import RegionMatch, RegionPalette, get_pixel_weights
from judgekit.vision.color.color_segmentation import compute_shade_distance
from judgekit.vision.color.region_matching import RegionMatcher
from judgekit.vision.color.working_image import BAND_COUNT, EdgeAlignment, WorkingImage
from judgekit.vision.consistency.auto_regions import segment_undeclared_parts
from judgekit.vision.consistency.crops import build_working_image, is_cut_out
from judgekit.vision.consistency.illuminant import ColorHistogram

type PartSegmenter = Callable[[Pixels], Mapping[str, Mask]]  # returns the named parts of an isolated figure

_MIN_EDGE_AGREEMENT = 0.75  # fraction of a part's edges that both images have
_MIN_MATCH_AREA_PX = 6  # of flat color; with fewer, a color is mostly a blend with its neighbors
_SMALL_PART_AREA_PX = 100
_SMALL_PART_FRACTION = 0.04  # of the figure's area, for an undeclared part
_SIMILAR_COLOR_DELTA_E = 9.0  # in CIELAB, from some color of the reference


@dataclass(frozen=True, eq=False)
class ReferencePart:
    """One named region of a reference."""

    name: str
    region: RegionPalette
    is_declared: bool  # by the user, as opposed to segmented automatically

    @cached_property
    def matcher(self) -> RegionMatcher:
        """Return the matcher that finds this part by color."""
        return RegionMatcher(self.region)

    @cached_property
    def area_fraction(self) -> float:
        """Return the part's area as a fraction of the figure's."""
        return len(self.region.region_pixels.pixel_indexes) / len(self.region.image.foreground_indexes)

    @cached_property
    def band_fractions(self) -> Lab:
        """Return the fraction of the part in each horizontal band of the figure."""
        return compute_band_fractions(self.region.image, self.region.region_pixels.pixel_indexes)

    @cached_property
    def is_small(self) -> bool:
        """Return whether the part is too small to match by color alone, like buttons or a mouth."""
        return bool(self.region.region_pixels.weights.sum() < _SMALL_PART_AREA_PX) or not (
            self.is_declared or self.area_fraction > _SMALL_PART_FRACTION
        )

    def is_absent(self, image: WorkingImage) -> bool:
        """Return whether `image` has under a tenth of the expected area of this part's main color."""
        main_cluster = self.region.cluster_weights.argmax()
        expected_area = (
            self.area_fraction
            * np.mean(self.region.region_pixels.cluster_indexes == main_cluster)
            * len(image.foreground_indexes)
        )
        is_similar = (
            np.linalg.norm(image.foreground_lab - self.region.cluster_centers[main_cluster], axis=1)
            < _SIMILAR_COLOR_DELTA_E
        )
        return bool(np.count_nonzero(is_similar) < expected_area / 10)

    def find_match(self, image: WorkingImage, edge_alignment: EdgeAlignment) -> RegionMatch | None:
        """Match the part by position if its edges align with `image`, otherwise by color. Return None on failure."""
        is_aligned = edge_alignment.compute_agreement() >= _MIN_EDGE_AGREEMENT / 2
        if is_aligned and edge_alignment.compute_agreement(self.region.dilated_mask) >= _MIN_EDGE_AGREEMENT:
            match: RegionMatch | None = self.region.match_in_place(image)
        else:
            match = self.region.match_unchanged_pixels(image) if is_aligned else None
            if match is None and (self.is_declared or not self.is_small):
                match = self.matcher.find_match(image)
        if match and min(match.reference.weights.sum(), match.candidate.weights.sum()) >= _MIN_MATCH_AREA_PX:
            return match
        return None

    def find_recolored_match(self, image: WorkingImage, new_color_mask: BinaryMask) -> RegionMatch | None:
        """Match a region of `new_color_mask` that has about this part's height and area, or return None."""
        is_new_color = new_color_mask.take(image.foreground_indexes)
        pixel_indexes, lab = image.foreground_indexes[is_new_color], image.foreground_lab[is_new_color]
        if self.is_small or len(pixel_indexes) < self.area_fraction * len(image.foreground_indexes) / 3:
            return None
        weights = (
            get_pixel_weights(image, pixel_indexes)
            * self.band_fractions[image.row_bands[pixel_indexes // image.size[0]]]
        )
        _, bin_indexes = np.unique(np.floor(lab / 12) @ [1e4, 1e2, 1], return_inverse=True)
        pixel_indexes = pixel_indexes[
            compute_shade_distance(
                lab, np.median(lab[bin_indexes == np.bincount(bin_indexes, weights).argmax()], axis=0)
            )
            < 1
        ]
        area_ratio = len(pixel_indexes) / (self.area_fraction * len(image.foreground_indexes))
        if (
            not 1 / 3 < area_ratio < 2.5
            or np.minimum(compute_band_fractions(image, pixel_indexes), self.band_fractions).sum() < 0.55
        ):
            return None
        mask = np.zeros_like(new_color_mask)
        mask.put(pixel_indexes, True)
        return self.region.match_by_lightness(image, mask)


class ReferenceModel:
    """One reference with its color histogram and its lazily computed parts. Thread-safe."""

    def __init__(
        self,
        figure: Figure,
        declared_regions: Mapping[str, Mask],
        segment_parts: PartSegmenter,
        primary: ReferenceModel | None = None,
    ) -> None:
        """Take `declared_regions` as masks on `figure`, or match the declared parts of the `primary` reference."""
        self.figure, self.image = figure, build_working_image(figure)
        self.histogram = ColorHistogram(self.image)
        self._declared_regions, self._segment_parts, self._primary = declared_regions, segment_parts, primary

    @cached_property
    def parts(self) -> list[ReferencePart]:
        """Return the declared parts, then the automatically segmented ones."""
        image = self.image
        declared_regions = {
            name: image.to_binary_mask(mask) for name, mask in self._declared_regions.items() if mask.any()
        }
        if self._primary and self._primary._declared_regions:
            edge_alignment = EdgeAlignment(self._primary.image, image)
            matches = {
                part.name: part.find_match(image, edge_alignment) for part in self._primary.parts if part.is_declared
            }
            declared_regions = {name: match.candidate.mask for name, match in matches.items() if match}
        figure_pixels = np.dstack([self.figure.pixels[..., :3], np.rint(self.figure.mask * 255).astype(np.uint8)])
        # Segmentation takes seconds, and a reference lit by a scene rarely yields a note on a single part.
        undeclared_regions = segment_undeclared_parts(
            image, self._segment_parts(figure_pixels) if is_cut_out(self.figure) else {}, declared_regions
        )
        return [
            ReferencePart(name, RegionPalette(image, part_mask), name in declared_regions)
            for name, part_mask in (declared_regions | undeclared_regions).items()
        ]

    @cached_property
    def _palette(self) -> tuple[Lab, BinaryMask]:
        """Return the reference's common colors, and for each horizontal band which of them occur in or next to it."""
        image = self.image
        bins, bin_indexes, counts = np.unique(
            np.rint(image.foreground_lab / 4), axis=0, return_inverse=True, return_counts=True
        )
        by_band = np.zeros((BAND_COUNT, len(bins)))
        np.add.at(
            by_band,
            (image.row_bands[image.foreground_indexes // image.size[0]], bin_indexes),
            image.flatness.take(image.foreground_indexes),
        )
        is_near_band = (
            abs(np.subtract.outer(range(BAND_COUNT), range(BAND_COUNT))) <= 1
        ) @ by_band > 0.001 * counts.sum()
        is_common = counts > 0.0005 * counts.sum()
        return np.asarray(4 * bins[is_common], np.float32), is_near_band[:, is_common]

    def find_new_color_mask(
        self, image: WorkingImage, matches: Collection[RegionMatch], *, match_height: bool = False
    ) -> BinaryMask:
        """Return the mask of foreground pixels that are outside `matches` and have a color that this reference lacks.

        With `match_height`, a reference color counts only near the heights at which the reference has it.
        """
        mask = image.foreground_mask.copy()
        for match in matches:
            mask.put(match.candidate.pixel_indexes, False)
        is_unmatched = mask.take(image.foreground_indexes)
        pixel_indexes, lab, (colors, is_near_band) = (
            image.foreground_indexes[is_unmatched],
            image.foreground_lab[is_unmatched],
            self._palette,
        )
        is_similar = (
            lab @ (-2 * colors.T) + (colors**2).sum(axis=1) + (lab**2).sum(axis=1, keepdims=True)
            < _SIMILAR_COLOR_DELTA_E**2
        )
        if match_height:
            is_similar &= is_near_band[image.row_bands[pixel_indexes // image.size[0]]]
        mask.put(pixel_indexes[is_similar.any(axis=1)], False)
        return mask


def compute_band_fractions(image: WorkingImage, pixel_indexes: np.typing.NDArray[np.intp]) -> Lab:
    """Return the fraction of the flat `pixel_indexes` in each of the BAND_COUNT horizontal bands."""
    return np.asarray(
        np.bincount(image.row_bands[pixel_indexes // image.size[0]], minlength=BAND_COUNT) / max(1, len(pixel_indexes)),
        np.float32,
    )
