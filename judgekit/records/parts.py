"""Types for segmenting a flat image into parts."""

from __future__ import annotations  # help() must not need NumPy

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray


class Click(NamedTuple):
    """A point that guides segmentation, in pixels from the image's top left corner.

    Attributes:
        add: True to include the point in the part, False to exclude it.
    """

    x: float
    y: float
    add: bool = True


@dataclass(frozen=True, eq=False)
class Part:
    """One segmented part of a figure.

    Attributes:
        name: A name that is valid as an element key and a file name: "hair", "dark_blue_middle".
        mask: An array with the image's (height, width), from 0 (outside) to 1 (inside).
        share: The fraction of the figure that the part covers.
        color: The dominant color, as "#rrggbb".
        recognized: Whether `name` states what the part is, and not only its color.
    """

    name: str
    mask: NDArray[np.float32]
    share: float
    color: str
    recognized: bool = False
