import json
from pathlib import Path

import pytest

from judgekit.engine.options import RunOptions
from judgekit.records.progress import Progress
from judgekit.workflows.labeling import label_in_browser
from tests.support import synthetic_character
from tests.support.serving import send_http_request, serve_in_thread


class RecordingProgress(Progress):
    def __init__(self):
        self.text = ""

    def note(self, text):
        self.text += text


@pytest.fixture
def label_images(workspace):
    workspace.save_image("new.png", synthetic_character.draw_figure(marker_index=3))
    workspace.write_flat_character("")

    def run_labeling(rating=None, population=None, **options):
        """Return the progress output. Without `rating`, the test fails if a page is served."""
        progress, files = RecordingProgress(), [Path(name) for name in ("front.png", "stranger.png", "new.png")]

        def start_server(on_ready):
            label_in_browser(
                "character.toml", files, population, "Ada", RunOptions(progress=progress), on_ready, 0, **options
            )

        if rating is None:
            start_server(pytest.fail)
        else:
            with serve_in_thread(start_server) as url:
                assert send_http_request(url, "0002").status == 404
                assert (
                    send_http_request(url, "answer", json.dumps({"id": "0001", "was": None, "rating": rating})).status
                    == 200
                )
        return progress.text

    return run_labeling


def test_gallery_images_are_skipped_and_label_can_be_corrected(workspace, label_images):
    assert "references or controls: front.png and stranger.png" in label_images({"answer": "different"})
    assert "add --again" in label_images()
    label_images({"answer": "same", "sure": False}, again=True)
    assert workspace.query_store("SELECT name, answer, sure FROM labels") == [("new.png", "same", 0)]


def test_population_changes_only_on_request_with_warning(workspace, label_images):
    label_images({"answer": "same"}, "without-reference")
    label_images()
    assert workspace.query_store("SELECT population FROM labels") == [("without-reference",)]
    assert "earlier labels now count among" in label_images(None, "with-reference")
    assert workspace.query_store("SELECT population FROM labels") == [("with-reference",)]
