"""A simulated user who clicks in the center of the largest segmentation error."""

import cv2
import numpy as np
from numpy.typing import NDArray

from judgekit.records.parts import Click

CLICK_COUNT = 5  # per part
MIN_PART_FRACTION = 0.03  # of the figure's area; smaller parts are not benchmarked, and weigh less in the fit


def choose_next_click(true_mask: NDArray[np.bool], predicted_mask: NDArray[np.bool]) -> Click | None:
    """Return a click on the wrong pixel that is farthest from any correct one, or None if the masks are equal."""
    best_click, max_distance = None, 0.0
    for add, errors in ((True, true_mask & ~predicted_mask), (False, predicted_mask & ~true_mask)):
        distances = cv2.distanceTransform(np.pad(errors, 1).view(np.uint8), cv2.DIST_L2, 5)[1:-1, 1:-1]
        # Break ties by the local density of errors.
        distances += 0.01 * errors * cv2.blur(errors.astype(np.float32), (41, 41))
        y, x = np.unravel_index(distances.argmax(), distances.shape)
        if distances[y, x] > max_distance:
            best_click, max_distance = Click(int(x), int(y), add), distances[y, x]
    return best_click
