"""SigLIP embeddings of image regions, from a single forward pass over the whole image."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from safetensors import safe_open
from safetensors.numpy import load_file, save

from judgekit.imaging.arrays import Embeddings
from judgekit.vision.inference.cache import ensure_cached_file
from judgekit.vision.inference.encoders import build_patch_inputs, load_encoder_session, normalize_vectors
from judgekit.vision.inference.hub import WEIGHTS_FILENAME
from judgekit.vision.inference.model_configs import SIGLIP

_HEAD_PREFIX = "vision_model.head."
_TARGET_PATCH_COUNT = 380
_MAX_GRID_SIZE = 28  # patches along the longer side


class RegionEncoder:
    """Thread-safe region encoder. The constructor downloads and builds the model on a cache miss."""

    def __init__(self) -> None:
        self._session = load_encoder_session(SIGLIP, None)
        name = f"siglip-head-{SIGLIP.revision[:12]}.safetensors"
        self._head_weights = load_file(
            ensure_cached_file(name, SIGLIP.repository, WEIGHTS_FILENAME, None, _extract_head_weights, SIGLIP.revision)
        )

    def encode_patches(self, image: NDArray[np.uint8]) -> Embeddings:
        """Return patch features of shape (rows, columns, hidden_size), on a grid with the RGB image's aspect ratio."""
        shape = np.array(image.shape[:2])
        grid_size = min(_MAX_GRID_SIZE, round((_TARGET_PATCH_COUNT * shape.max() / shape.min()) ** 0.5))
        rows, columns = np.rint(shape * grid_size / shape.max()).clip(1).astype(int)
        top, left = (grid_size - rows) // 2, (grid_size - columns) // 2
        patch_mask = np.zeros((grid_size, grid_size), bool)
        patch_mask[top : top + rows, left : left + columns] = True
        square = Image.new("RGB", (grid_size * SIGLIP.patch_size_px,) * 2)
        resized = Image.fromarray(image).resize((columns * SIGLIP.patch_size_px, rows * SIGLIP.patch_size_px))
        square.paste(resized, (left * SIGLIP.patch_size_px, top * SIGLIP.patch_size_px))
        patches = self._session.run(None, build_patch_inputs(SIGLIP, np.asarray(square), patch_mask))[1]
        return np.asarray(patches, np.float32).reshape(rows, columns, -1)

    def embed_regions(self, mean_patches: Embeddings) -> Embeddings:
        """Map each region's mean patch feature to a unit vector in the embedding space of `TextEncoder`.

        This is the model's attention pooling head, with uniform attention over the region.
        """
        x = self._apply_linear(
            self._apply_linear(mean_patches, "attention.in_proj_")[:, -SIGLIP.hidden_size :], "attention.out_proj."
        )
        normalized = (x - x.mean(axis=1, keepdims=True)) / np.sqrt(x.var(axis=1, keepdims=True) + SIGLIP.epsilon)
        hidden = self._apply_linear(
            normalized * self._head_weights["layernorm.weight"] + self._head_weights["layernorm.bias"], "mlp.fc1."
        )
        hidden *= 0.5 + 0.5 * np.tanh(0.7978846 * hidden * (1 + 0.044715 * hidden * hidden))  # GELU
        return normalize_vectors(x + self._apply_linear(hidden, "mlp.fc2."))

    def _apply_linear(self, x: Embeddings, name: str) -> Embeddings:
        return np.asarray(x @ self._head_weights[f"{name}weight"].T + self._head_weights[f"{name}bias"], np.float32)


def _extract_head_weights(weights_path: Path) -> bytes:
    with safe_open(weights_path, "numpy") as file:
        names = [name for name in file.keys() if name.startswith(_HEAD_PREFIX)]  # noqa: SIM118 - not a dict
        return save({name.removeprefix(_HEAD_PREFIX): file.get_tensor(name) for name in names})
