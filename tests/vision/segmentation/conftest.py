import pytest

import judgekit
from tests.vision.segmentation.ground_truth import load_example_ground_truth


@pytest.fixture(scope="session")
def wren():
    return load_example_ground_truth("wren")


@pytest.fixture(scope="session")
def prepared_image(wren):
    return judgekit.open_picture(wren.pixels)


@pytest.fixture(scope="session")
def proposed_parts(prepared_image):
    return {part.name: part for part in judgekit.propose_parts(prepared_image)}
