"""The embedding of one figure, independent of any character. It can be cached by `CACHE_VERSION` and image digest."""

import io
from dataclasses import dataclass, fields
from functools import cached_property

import cv2
import numpy as np
from numpy.typing import NDArray

from judgekit.imaging.arrays import Embeddings
from judgekit.imaging.foreground import SegmentationMethod
from judgekit.vision.inference.encoders import normalize_vectors

_LIGHTNESS_WEIGHT = 0.5  # shading mostly changes lightness, so it has a lower weight


@dataclass(frozen=True, eq=False)
class FigureEmbedding:
    """Global and head-patch features of one figure. The field names are the serialization format.

    If no head is detected, as in a teapot, the whole figure is used as the head.
    """

    found: SegmentationMethod  # how the figure was separated from its background
    heads: int  # number of detected heads; the largest is embedded
    richness: float  # color entropy in nats: about 2 for flat fills and 6 for a painting
    dinov2: Embeddings  # two rows: the whole figure, and its head
    siglip: Embeddings  # same layout; empty for a DINOv2-only judge
    patches: NDArray[np.int8]  # DINOv2 features of the head; one row per patch, as in the fields below
    lab: Embeddings
    shares: Embeddings  # each patch's weight in the head; the weights sum to 1

    def get_global_embedding(self, model: str) -> Embeddings:
        """Return the embedding by `model` of the whole figure on a grey background."""
        return np.asarray({"siglip": self.siglip, "dinov2": self.dinov2}[model][0])

    @property
    def combined_embedding(self) -> Embeddings:
        """Return both global embeddings as one unit vector, whose cosines are the mean of the two models' cosines."""
        return normalize_vectors(np.concatenate([self.siglip[0], self.dinov2[0]]))

    @cached_property
    def patch_colors(self) -> Embeddings:
        """Return each head patch's color in an approximately perceptually uniform space, with shape (patches, 3)."""
        return _to_uniform_color_space(self.lab)

    @cached_property
    def white_balanced_colors(self) -> Embeddings:
        """Return `patch_colors` white-balanced by an illuminant estimated from the head's brighter patches."""
        rgb = cv2.cvtColor(self.lab[None], cv2.COLOR_Lab2RGB)[0] + np.float32(0.02)
        illuminant = np.vecdot(self.shares, rgb.T**4) ** 0.25
        return _to_uniform_color_space(
            cv2.cvtColor((0.7 * rgb / illuminant).clip(0, 1).astype(np.float32)[None], cv2.COLOR_RGB2Lab)[0]
        )

    def to_bytes(self) -> bytes:
        """Serialize the fields as an .npz archive."""
        np.savez(buffer := io.BytesIO(), **{field.name: getattr(self, field.name) for field in fields(self)})
        return buffer.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes) -> FigureEmbedding:
        """Deserialize the output of `to_bytes`."""
        arrays = np.load(io.BytesIO(data))
        return cls(**{name: array if array.ndim else array.item() for name, array in arrays.items()})


def _to_uniform_color_space(lab: Embeddings) -> Embeddings:
    """Compress chroma as in DIN99, because CIELAB overstates differences between saturated colors."""
    chroma = 0.045 * np.maximum(np.hypot(lab[:, 1:2], lab[:, 2:]), 1e-3)
    return np.hstack([lab[:, :1] * _LIGHTNESS_WEIGHT, lab[:, 1:] * np.log1p(chroma) / chroma], dtype=np.float32)
