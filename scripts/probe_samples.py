"""Training samples for the head and figure probes: DINOv2 patch embeddings, model-labelled by OWL-ViT and SAM."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from PIL import Image

from judgekit.imaging.arrays import Embeddings
from judgekit.imaging.boxes import crop_to_box, expand_box, translate_box
from judgekit.imaging.foreground import Figure, composite_on_grey, isolate_figure
from judgekit.imaging.transforms import (
    Mask,
    Pixels,
    compute_fitted_size,
    flatten_alpha,
    get_size,
    resize_image,
    resize_mask,
)
from judgekit.records.geometry import Box
from judgekit.vision.inference.detector import ObjectDetector
from judgekit.vision.inference.encoders import ImageEncoder, letterbox_array
from judgekit.vision.inference.segmenter import PointLabel, Segmenter
from judgekit.vision.recognition.feature_extraction import encode_masked_crop
from judgekit.vision.recognition.proposals import propose_figures

MAX_IMAGE_SIDE_PX = 768  # OWL-ViT's input size
SEGMENTER_SIDE_PX = 448
MAX_FIGURES_PER_SCENE = 3
CROP_MARGIN_FRACTION = 0.08  # of a box's longer side, as in Scorer.find_characters
HEAD_MARGIN_FRACTION = 0.1  # of a face box's longer side; extends the box over the hair


@dataclass(frozen=True)
class PatchSamples:
    """The labelled patches of one image."""

    embeddings: Embeddings  # patches x 384, unit length
    targets: Embeddings  # per patch, the fraction (0 to 1) that the head or figure covers


@dataclass(frozen=True)
class LabelledFigure:
    """A segmented figure and its face."""

    figure: Figure
    face_box: Box | None  # in the pixels of `figure`; None if OWL-ViT detected no face
    scene_crop: tuple[Pixels, Mask] | None = None  # the figure on its original background, and its mask there


class FigureLabeller:
    """Segments figures and locates their faces, without using the probes that are being trained."""

    def __init__(self) -> None:
        self._detector, self._segmenter = ObjectDetector(), Segmenter(SEGMENTER_SIDE_PX)

    def label_image(self, pixels: Pixels) -> tuple[list[LabelledFigure], list[Pixels]]:
        """Return the figures in `pixels`, and the regions of its background that contain no figure."""
        pixels = resize_image(
            pixels, compute_fitted_size(get_size(pixels), min(MAX_IMAGE_SIDE_PX, max(get_size(pixels))))
        )
        figure = isolate_figure(pixels)
        proposals = propose_figures(self._detector.detect_objects(figure.pixels), get_size(figure.pixels))
        if figure.segmentation_method != "not possible":
            return [
                LabelledFigure(figure, next((proposal.face_box for proposal in proposals if proposal.face_box), None))
            ], []
        segmented = [
            self._segment_figure(figure.pixels, proposal.box, proposal.face_box)
            for proposal in proposals[:MAX_FIGURES_PER_SCENE]
        ]
        return [labelled for labelled in segmented if labelled], crop_backgrounds(
            figure.pixels, [proposal.box for proposal in proposals]
        )

    def _segment_figure(self, scene: Pixels, box: Box, face_box: Box | None) -> LabelledFigure | None:
        """Prompt SAM with `box`. Return None if the mask is empty."""
        crop_box = expand_box(box, CROP_MARGIN_FRACTION, get_size(scene))
        crop, offset = crop_to_box(scene, crop_box), (-crop_box[0], -crop_box[1])
        left, top, right, bottom = np.divide(translate_box(box, offset), get_size(crop) * 2)
        features = self._segmenter.encode_image(
            np.ascontiguousarray(resize_image(crop, (SEGMENTER_SIDE_PX,) * 2)[..., :3])
        )
        logits, _ = self._segmenter.predict_masks(
            features, [(left, top, PointLabel.TOP_LEFT), (right, bottom, PointLabel.BOTTOM_RIGHT)]
        )
        mask = (cv2.resize(logits[0], get_size(crop)) > 0).astype(np.float32)
        if not mask.any():
            return None
        figure = composite_on_grey(crop, mask, "mask")
        face_offset = offset[0] - figure.origin[0], offset[1] - figure.origin[1]
        return LabelledFigure(figure, face_box and translate_box(face_box, face_offset), (crop, mask))


def crop_backgrounds(scene: Pixels, figure_boxes: Sequence[Box]) -> list[Pixels]:
    """Return the tiles of a 3 x 2 grid over `scene` that overlap none of `figure_boxes`."""
    occupied = np.zeros(scene.shape[:2], bool)
    for left, top, right, bottom in figure_boxes:
        occupied[top:bottom, left:right] = True
    width, height = get_size(scene)
    tiles = [
        (column * width // 3, row * height // 2, (column + 1) * width // 3, (row + 1) * height // 2)
        for row, column in np.ndindex(2, 3)
    ]
    return [crop_to_box(scene, tile) for tile in tiles if not crop_to_box(occupied, tile).any()]


def generate_head_samples(encoder: ImageEncoder, figure: Figure, face_box: Box) -> Iterator[PatchSamples]:
    """Yield the patches of `figure` and of its mirror image, as the product encodes them, labelled by `face_box`."""
    left, top, right, bottom = expand_box(face_box, HEAD_MARGIN_FRACTION, get_size(figure.mask))
    head_mask = np.zeros_like(figure.mask)
    head_mask[top:bottom, left:right] = figure.mask[top:bottom, left:right]
    for step in (1, -1):
        pixels, mask = np.ascontiguousarray(figure.pixels[:, ::step]), np.ascontiguousarray(figure.mask[:, ::step])
        encoded_crop = encode_masked_crop(encoder, pixels, mask, encoder.config.grid_size)
        head_square = letterbox_array(np.ascontiguousarray(head_mask[:, ::step]), encoder.config.input_side_px, (0,))
        head_coverage = resize_mask(head_square, get_size(encoded_crop.patch_coverage))
        yield PatchSamples(
            encoded_crop.patch_embeddings,
            (head_coverage / encoded_crop.patch_coverage).clip(0, 1)[encoded_crop.patch_mask],
        )


def extract_figure_samples(encoder: ImageEncoder, pixels: Pixels, mask: Mask) -> PatchSamples:
    """Return the patches of `pixels`, stretched to a square as the product does, labelled by `mask`."""
    config = encoder.config
    _, embeddings = encoder.encode_square(
        np.ascontiguousarray(resize_image(flatten_alpha(pixels), (config.input_side_px,) * 2)[..., :3])
    )
    return PatchSamples(embeddings, resize_mask(mask, (config.grid_size,) * 2).ravel())


def composite_figure(figure: Figure, background: Pixels, rng: np.random.Generator) -> tuple[Pixels, Mask]:
    """Paste `figure` on `background` with random margins. Return the composite and the figure's mask in it."""
    width, height = get_size(figure.mask)
    canvas_width, canvas_height = (round(side * rng.uniform(1.05, 1.8)) for side in (width, height))
    left, top = int(rng.integers(canvas_width - width + 1)), int(rng.integers(canvas_height - height + 1))
    mask = np.zeros((canvas_height, canvas_width), np.float32)
    mask[top : top + height, left : left + width] = figure.mask
    canvas = Image.fromarray(background).resize((canvas_width, canvas_height))
    canvas.paste(Image.fromarray(figure.pixels), (left, top), Image.fromarray((255 * figure.mask).astype(np.uint8)))
    return np.asarray(canvas), mask
