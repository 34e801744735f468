"""Type aliases for NumPy arrays, and the logistic function."""

import numpy as np
from numpy.typing import NDArray

type BinaryMask = NDArray[np.bool_]  # height x width
type ByteArray = NDArray[np.uint8]
type IndexArray = NDArray[np.intp]
type FloatArray = NDArray[np.floating]
type Float32Array = NDArray[np.float32]
type Embeddings = NDArray[np.float32]  # the last axis holds the features


def apply_sigmoid[T: np.floating](logits: NDArray[T]) -> NDArray[T]:
    """Return the probability for each logit. `scipy.special.expit` would add 0.4 s of import time."""
    probabilities: NDArray[T] = np.exp(-np.logaddexp(0, -logits))
    return probabilities
