"""Segment Anything 2.1 (tiny): candidate masks for point prompts on an image."""

from collections.abc import Sequence
from enum import IntEnum
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from judgekit.imaging.arrays import Embeddings
from judgekit.vision.inference.cache import ensure_cached_file
from judgekit.vision.inference.encoders import create_inference_session
from judgekit.vision.inference.hub import WEIGHTS_FILENAME

REPOSITORY = "facebook/sam2.1-hiera-tiny"
REVISION = "de431c4043854a71d8101e17995dfe596bf101a5"
_GRAPH_VERSION = 1  # increment when the output of segmenter_graphs changes


class PointLabel(IntEnum):
    """The role of a prompt point, with SAM's numeric values."""

    OUTSIDE = 0
    INSIDE = 1
    TOP_LEFT = 2  # of a box
    BOTTOM_RIGHT = 3


type PointPrompt = Sequence[tuple[float, float, PointLabel]]  # x and y as fractions of the square
type FeatureMaps = dict[str, Embeddings]


class Segmenter:
    """Thread-safe SAM encoder and decoder for square inputs of `side_px`, a multiple of 224.

    The constructor downloads and builds the model on a cache miss.
    """

    def __init__(self, side_px: int, model_directory: str | None = None) -> None:
        self.input_side_px = side_px
        self._encoder, self._decoder = (
            _load_session(component, side_px, model_directory) for component in ("encoder", "decoder")
        )

    def encode_image(self, square: NDArray[np.uint8]) -> FeatureMaps:
        """Return the feature maps of an RGB square. This is the slow step, so run it once per image.

        The model was trained on images stretched to a square, not letterboxed.
        """
        return dict(zip(("coarse", "middle", "fine"), self._encoder.run(None, {"square": square}), strict=True))

    def predict_masks(self, features: FeatureMaps, prompt: PointPrompt) -> tuple[Embeddings, Embeddings]:
        """Return mask logits of shape (4, side_px / 4, side_px / 4), and each mask's predicted IoU.

        The first mask is for a box or several points. The other three are alternatives for a single point.
        """
        rows = np.array(prompt, np.float32)
        masks, scores = self._decoder.run(
            None, features | {"points": rows[:, :2], "kinds": rows[:, 2].astype(np.int64)}
        )
        return masks, scores.ravel()


def _load_session(component: str, side_px: int, model_directory: str | None) -> Any:
    def build_graph(weights_path: Path) -> bytes:
        from judgekit.vision.inference.segmenter_graphs import build_sam_graph

        return build_sam_graph(component, side_px, weights_path)

    cache_filename = f"sam-{component}-{side_px}-{_GRAPH_VERSION}.onnx"
    return create_inference_session(
        ensure_cached_file(cache_filename, REPOSITORY, WEIGHTS_FILENAME, model_directory, build_graph, REVISION)
    )
