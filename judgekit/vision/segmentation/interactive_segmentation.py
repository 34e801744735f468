"""Build a mask from clicks. Each click adds or removes one region and leaves the rest of the mask unchanged."""

from collections.abc import Sequence

import numpy as np

from judgekit.imaging.arrays import FloatArray, apply_sigmoid
from judgekit.imaging.transforms import Mask
from judgekit.records.errors import make_input_error
from judgekit.records.parts import Click
from judgekit.vision.segmentation.prepared_image import PreparedImage
from judgekit.vision.segmentation.sam_masks import ClickPoints
from judgekit.vision.segmentation.superpixels import SuperpixelMask, build_averaging_matrix

type Features = dict[str, FloatArray]  # one value per superpixel
type FeatureWeights = dict[str, float]

MAX_CLICKS = 200
_CONFIDENT_LOG_ODDS = 1.5
_MAX_PROMPT_POINTS = 8  # only the most recent clicks are sent to the segmenter

# Two logistic regressions, as `python -m scripts.fit_click_weights` prints them.
WEIGHTS: tuple[FeatureWeights, FeatureWeights] = (
    {
        "always": 1.53,
        "first click": 0.37,
        "removing": 1.63,
        "room": 0.44,
        "on a line": -0.67,
        "other color": -0.64,
        "other place": -0.55,
        "other thing": -0.1,
        "other part": 0.11,
        "first click, other part": -1.84,
        "other meaning": -1.29,
        "opposed": -0.87,
        "opposed, other color": 0.6,
        "opposed, other place": 0.18,
        "opposed, other thing": -0.15,
        "opposed, other part": -1.02,
        "second shape": 0.37,
        "third shape": 0.8,
        "shape of all clicks": 0.66,
        "its spread": 0.58,
        "its thing": 0.53,
        "ink": 0.71,
    },
    {
        "always": -1.26,
        "odds": 0.73,
        "neighbors": 0.97,
        "their neighbors": 1.06,
        "ink": -0.39,
        "ink inside": 1.4,
        "ink on the edge": 0.77,
    },
)


def refine_mask(image: PreparedImage, clicks: Sequence[Click], initial_mask: Mask | None) -> Mask:
    """Return the source-size mask that results from applying `clicks` to `initial_mask`, or to an empty mask.

    Raises InputError for more than MAX_CLICKS clicks, or for a click outside the image.
    """
    if len(clicks) > MAX_CLICKS:
        raise make_input_error(f"a part takes at most {MAX_CLICKS} clicks at a time; keep it, and go on from there")
    transform, superpixels = image.transform, image.superpixels
    selection = ClickSelection(
        image,
        None if initial_mask is None else superpixels.compute_means(transform.to_working_mask(initial_mask)) > 0.5,
    )
    for x, y, is_positive in clicks:
        if point := transform.to_working_point(x, y):
            selection.apply_click(*point, bool(is_positive))
    mask = image.to_source_mask(selection.decided_mask & selection.selected_mask)
    if initial_mask is not None:
        mask = np.maximum(initial_mask, mask, dtype=np.float32)
        if (removed := selection.decided_mask & ~selection.selected_mask).any():
            # Includes the feathered edge, so that no fringe remains.
            mask *= image.to_source_mask(removed) < 0.15
    return mask


class ClickSelection:
    """A selection of superpixels that is updated one click at a time."""

    def __init__(self, image: PreparedImage, initial_mask: SuperpixelMask | None) -> None:
        self._image, self._superpixels = image, image.superpixels
        self.decided_mask = np.zeros(image.superpixels.count, bool)  # superpixels that a click has set
        self.selected_mask = (self.decided_mask if initial_mask is None else initial_mask).copy()
        self._points: ClickPoints = ()
        # The initial mask counts as a positive click at its innermost point, until a negative click overrides it.
        self._implicit_points: ClickPoints = (
            ((*image.superpixels.find_innermost_point(self.selected_mask), True),) if self.selected_mask.any() else ()
        )

    def apply_click(
        self, x: int, y: int, is_positive: bool, weights: tuple[FeatureWeights, FeatureWeights] = WEIGHTS
    ) -> tuple[Features, Features]:
        """Add or remove the region at the working pixel (x, y).

        Returns the region features and the boundary features, to which scripts/fit_click_weights.py fits `weights`.
        """
        labels, segment_labels = self._superpixels.labels, self._image.segments.labels
        self._implicit_points = tuple(
            point
            for point in self._implicit_points
            if is_positive or segment_labels[labels[point[1], point[0]]] != segment_labels[labels[y, x]]
        )
        self._points = (
            *(point for point in self._points if labels[point[1], point[0]] != labels[y, x]),
            (x, y, is_positive),
        )
        region_features = self._compute_region_features(self._implicit_points + self._points)
        boundary_features = self._compute_boundary_features(_compute_log_odds(region_features, weights[0]), is_positive)
        superpixel, part_labels = labels[y, x], self._image.part_labels
        if is_positive and not self.selected_mask.any() and self._has_typical_color(superpixel):
            region = part_labels == part_labels[superpixel]
        else:
            region = self._remove_stray_components(
                self._smooth_within_segments(_compute_log_odds(boundary_features, weights[1]), superpixel, is_positive),
                superpixel,
                is_positive,
            )
        for column, row, is_inside in self._points:
            region[labels[row, column]] = is_inside == is_positive
        self.selected_mask[region], self.decided_mask[region] = is_positive, True
        return region_features, boundary_features

    def _has_typical_color(self, superpixel: int) -> bool:
        """Return whether `superpixel` has a common color of its part, in which case a first click selects the part.

        A pin that was merged into its coat does not.
        """
        superpixels, part_labels = self._superpixels, self._image.part_labels
        part_mask = part_labels == part_labels[superpixel]
        is_similar = (
            np.linalg.norm(superpixels.color_features[part_mask] - superpixels.color_features[superpixel], axis=1) < 15
        )
        return bool(np.average(is_similar, weights=superpixels.areas_px[part_mask]) > 0.1)

    def _smooth_within_segments(self, log_odds: FloatArray, superpixel: int, is_positive: bool) -> FloatArray:
        """Blend `log_odds` toward each segment's mean, unless clicks in it conflict: a split segment looks torn."""
        segments, labels = self._image.segments, self._superpixels.labels
        segment_log_odds = segments.compute_means(log_odds)
        segment_log_odds[segments.labels[superpixel]] = max(
            segment_log_odds[segments.labels[superpixel]], _CONFIDENT_LOG_ODDS
        )
        conflicting_segments = [
            segments.labels[labels[y, x]] for x, y, is_inside in self._points if is_inside != is_positive
        ]
        is_free = np.isin(segments.labels, conflicting_segments) | ~segments.is_core
        return (
            np.where(is_free, log_odds, 0.2 * log_odds + 0.8 * segment_log_odds[segments.labels])
            if not self._superpixels.is_line[superpixel]
            else log_odds
        )

    def _remove_stray_components(self, log_odds: FloatArray, superpixel: int, is_positive: bool) -> SuperpixelMask:
        """Return the region to change. A component away from the click must be in the same part, or be confident."""
        is_changing, part_labels = (log_odds > 0) & (self.selected_mask != is_positive), self._image.part_labels
        is_changing[superpixel] = True
        components = self._superpixels.label_components(is_changing * 1)
        averaging_matrix = build_averaging_matrix(components, self._superpixels.area_fractions)
        is_retained = (averaging_matrix @ (part_labels == part_labels[superpixel]) > 0.5) | (
            averaging_matrix @ log_odds > _CONFIDENT_LOG_ODDS
        )
        is_retained[components[superpixel]] = True
        return np.asarray(
            (log_odds > 0) & is_retained[components] & (is_changing | (part_labels == part_labels[superpixel]))
        )

    def _compute_region_features(self, points: ClickPoints) -> Features:
        """Return the features that predict whether each superpixel belongs with the last click in `points`."""
        image, superpixels = self._image, self._superpixels
        x, y, is_positive = points[-1]
        superpixel, ones, sign = superpixels.labels[y, x], np.ones(superpixels.count), 1 if is_positive else -1
        segment_labels, object_labels, is_first_click = image.segments.labels, image.object_labels, len(points) == 1
        opposite_distances = [
            self._compute_distances(superpixels.labels[row, column])
            for column, row, is_inside in points
            if is_inside != is_positive
        ]
        click_distances = self._compute_distances(superpixel)
        single_click_masks = np.tanh(image.mask_predictor.predict_masks(((x, y, True),))[0] / 3)
        all_clicks_mask = (
            0 * ones
            if is_first_click
            else sign * np.tanh(image.mask_predictor.predict_masks(points[-_MAX_PROMPT_POINTS:])[0][0] / 3)
        )
        # A click near the selection's edge corrects that edge, whereas a distant click indicates a large region.
        matching_centroids = superpixels.centroids[self.selected_mask == is_positive]
        edge_distance = np.linalg.norm(matching_centroids - superpixels.centroids[superpixel], axis=1).min(initial=0.2)
        return {
            "always": ones,
            "first click": ones * is_first_click,
            "removing": ones * (not is_positive),
            "room": ones * np.log(0.01 + edge_distance) * (not is_first_click),
            "on a line": ones * superpixels.is_line[superpixel],
            **{f"other {name}": distance for name, distance in click_distances.items()},
            "first click, other part": click_distances["part"] * is_first_click,
            "other meaning": image.semantic_distances[segment_labels[superpixel], segment_labels],
            "opposed": ones * bool(opposite_distances),
            **{
                f"opposed, other {name}": np.min(
                    [distances[name] for distances in opposite_distances] or [0 * ones], axis=0
                )
                for name in click_distances
            },
            "second shape": single_click_masks[2],
            "third shape": single_click_masks[3],
            "shape of all clicks": all_clicks_mask,
            "its spread": superpixels.smooth_values(all_clicks_mask),
            "its thing": (
                np.bincount(object_labels, all_clicks_mask * superpixels.areas_px)
                / np.bincount(object_labels, superpixels.areas_px)
            )[object_labels],
            "ink": 2 * sign * superpixels.line_strength,
        }

    def _compute_distances(self, superpixel: int) -> Features:
        image, superpixels, segment_labels = self._image, self._superpixels, self._image.segments.labels
        return {
            "color": np.log(
                2 + np.linalg.norm(superpixels.color_features - superpixels.color_features[superpixel], axis=1)
            ),
            "place": np.log(0.03 + np.linalg.norm(superpixels.centroids - superpixels.centroids[superpixel], axis=1)),
            "thing": image.merge_distances[segment_labels[superpixel], segment_labels].clip(0, 2),
            "part": (image.part_labels != image.part_labels[superpixel]) * 1.0,
        }

    def _compute_boundary_features(self, log_odds: FloatArray, is_positive: bool) -> Features:
        """Return second-stage features from each superpixel's neighbors, which remove specks and include outlines."""
        superpixels, sign = self._superpixels, 1 if is_positive else -1
        neighbor_mean = superpixels.average_neighbors(
            np.where(self.selected_mask == is_positive, 1, apply_sigmoid(log_odds))
        )
        second_neighbor_mean, line_strength = (
            superpixels.average_neighbors(neighbor_mean),
            2 * superpixels.line_strength,
        )
        return {
            "always": np.ones(superpixels.count),
            "odds": log_odds.clip(-8, 8),
            "neighbors": neighbor_mean,
            "their neighbors": second_neighbor_mean,
            "ink": sign * line_strength,
            "ink inside": line_strength * second_neighbor_mean,
            "ink on the edge": sign * line_strength * 4 * second_neighbor_mean * (1 - second_neighbor_mean),
        }


def _compute_log_odds(features: Features, weights: FeatureWeights) -> FloatArray:
    return np.asarray(sum(weight * features[name] for name, weight in weights.items()))
