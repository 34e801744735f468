"""Serialize the proposed parts of a reference, for caching in the store."""

import io

import numpy as np

from judgekit.imaging.transforms import Mask, Pixels, compute_fitted_size, get_size, resize_mask
from judgekit.vision.color.working_image import WORKING_SIZE_PX


def serialize_proposed_parts(figure_pixels: Pixels) -> bytes:
    """Propose the parts of an isolated figure, and return their names and working-size masks as an .npz archive."""
    from judgekit.vision.segmentation.prepared_image import prepare_image
    from judgekit.vision.segmentation.proposals import list_proposed_parts

    size, parts = (
        compute_fitted_size(get_size(figure_pixels), WORKING_SIZE_PX),
        list_proposed_parts(prepare_image(figure_pixels)),
    )
    masks = np.array([resize_mask(part.mask, size) > 0.8 for part in parts])
    np.savez_compressed(buffer := io.BytesIO(), names=[part.name for part in parts], masks=masks)
    return buffer.getvalue()


def deserialize_part_masks(data: bytes) -> dict[str, Mask]:
    """Return the masks, by part name, from the output of `serialize_proposed_parts`."""
    with np.load(io.BytesIO(data)) as arrays:
        return dict(zip(arrays["names"].tolist(), arrays["masks"].astype(np.float32), strict=True))
