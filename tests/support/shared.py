"""Paths of the repository and of the third-party test images, which are outside the checkout."""

import os
from pathlib import Path

REPOSITORY_ROOT = Path(__file__).parents[2]
SHARED_DATA = Path(os.environ.get("JUDGEKIT_TEST_DATA", REPOSITORY_ROOT.parent / "shared" / "data"))
