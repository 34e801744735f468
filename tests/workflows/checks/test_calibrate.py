import json
import shutil
import threading
import urllib.request
from pathlib import Path
from types import SimpleNamespace

import pytest

import judgekit
from judgekit.records.check_results import Detection, ImageDetections, ModelScore
from judgekit.records.filesystem import list_images
from judgekit.store import checks
from judgekit.store.database import Store
from judgekit.workflows.detection import gallery_builder
from judgekit.workflows.detection.pipeline import DetectionPipeline, DetectionResult
from tests.support.browser import PHONE_VIEWPORT, fits_viewport
from tests.support.mock_server import judge_by_colors

pytestmark = pytest.mark.model

WREN = "wren/character.toml"


def write_labels(rows=None, header="image,label"):
    rows = rows or [(path, label) for label in ("same", "different") for path in list_images(Path(label))]
    Path("labels.csv").write_text("\n".join([header, *(",".join(map(str, row)) for row in rows)]))
    return rows


@pytest.mark.browser
def test_check_uses_calibration_of_same_population(workspace, disabled_models, cli, open_page):
    write_labels()
    result = cli("calibrate", WREN, "--labels", "labels.csv", "--population", "without-reference")
    assert result.exit_code == 0
    assert "8 same and 8 different" in result.stdout
    assert "Cross-validated error" in result.stdout
    page = open_page(Path("runs/checks/wren-calibration-1.html").resolve(), viewport=PHONE_VIEWPORT)
    assert page.locator(".spread").count() == 2
    assert fits_viewport(page)

    images = ["different/brother.png", "same/waving.png"]
    calibrated = judgekit.check(WREN, images, population="without-reference")
    assert calibrated.characters[0].calibration == "wren-calibration-1"
    assert [image.verdict for image in calibrated.images] == ["different", "same"]
    assert judgekit.check(WREN, images).characters[0].calibration is None


@pytest.mark.parametrize("change", ["references", "method"])
def test_calibration_is_stale_after_reference_or_version_change(workspace, monkeypatch, change):
    write_labels()
    judgekit.calibrate(WREN, labels="labels.csv")
    if change == "method":
        monkeypatch.setattr(gallery_builder, "GALLERY_CACHE_VERSION", "another")
    else:
        Path(WREN).write_text('references = ["poses/waving.png"]\n' + Path(WREN).read_text())
    result = judgekit.check(WREN, "different/baker.png")
    assert result.characters[0].calibration is None
    assert "wren-calibration-1 is stale" in result.characters[0].summary


def test_populations_are_not_pooled_to_reach_minimum_label_count(workspace, disabled_models):
    rows = [(*row, ("with", "without")[index % 2]) for index, row in enumerate(write_labels())]
    write_labels(rows, "image,label,population")
    with pytest.raises(judgekit.InputError, match=r"Too few.*with a reference: 4 .*without a reference: 4"):
        judgekit.calibrate(WREN, labels="labels.csv")


def test_duplicate_and_conflicting_labels_are_excluded(workspace, disabled_models):
    rows = write_labels()
    shutil.copy(rows[1][0], "again.jpg")
    write_labels([*rows[1:], ("again.jpg", "same"), (rows[-1][0], "same")])
    with pytest.raises(judgekit.InputError, match=r"7 distinct pictures labelled same and 7 different.*both same and"):
        judgekit.calibrate(WREN, labels="labels.csv")


def test_swapped_labels_are_rejected(workspace, disabled_models):
    write_labels([(path, "no" if label == "same" else "yes") for path, label in write_labels()])
    with pytest.raises(judgekit.InputError, match="swapped"):
        judgekit.calibrate(WREN, labels="labels.csv")
    assert judgekit.check(WREN, "same").characters[0].calibration is None


def make_rating_callback(get_answers):
    """Return an `on_ready` callback that posts the answers as the rating page does."""

    def post_answers(url):
        origin = "/".join(url.split("/")[:3])
        for action, message in [
            *(
                ("answer", {"id": blind_id, "was": None, "rating": {"answer": answer}})
                for blind_id, answer in get_answers()
            ),
            ("finish", {}),
        ]:
            headers = {"Content-Type": "application/json", "Origin": origin}
            urllib.request.urlopen(urllib.request.Request(url + action, json.dumps(message).encode(), headers))

    return lambda url: threading.Thread(target=post_answers, args=[url], daemon=True).start()


def test_labels_are_loaded_from_rating_page_and_runs(workspace, monkeypatch):
    def process_target(pipeline, target):
        verdict = judge_by_colors(
            SimpleNamespace(images=[Path("same/copy1.jpg").read_bytes(), target.path.read_bytes()])
        )
        model_scores = {"local/siglip": ModelScore(float(verdict == "same"), 0.5, verdict)}
        detection = Detection("wren", (0, 0, 9, 9), verdict, 0, "", model_scores, "alpha", target.path.stem)
        return DetectionResult(target, str(target.path), ImageDetections([detection], (9, 9), False), [None])

    # The source of the labels does not depend on a model.
    monkeypatch.setattr(DetectionPipeline, "_process_target", process_target)

    def label_eight_images(label):
        return make_rating_callback(lambda: [(f"{number:04d}", label) for number in range(1, 9)])

    with pytest.raises(judgekit.InputError, match="8 distinct pictures labelled same and 0 different"):
        judgekit.calibrate(WREN, rate="same", name="Ada", on_ready=label_eight_images("same"))

    variants = "".join(f'variants.{path.stem} = {{ image = "{path}" }}\n' for path in list_images(Path("different")))
    Path("people.toml").write_text(
        'judges = ["human/Ada", "human/Bo"]\n[character]\nname = "Wren"\nlayers = "wren/layers"\n'
        f"[character.elements.all]\n{variants}"
    )
    trials = judgekit.run("people.toml").trials
    correct_answers = [(trial.id, "same" if trial.role == "known-same" else "different") for trial in trials]
    judgekit.rate(name="Ada", on_ready=make_rating_callback(lambda: correct_answers))
    # Bo fails the unrelated control.
    judgekit.rate(name="Bo", on_ready=make_rating_callback(lambda: [(trial.id, "same") for trial in trials]))

    (calibration,) = judgekit.calibrate(WREN).calibrations
    assert (calibration.population, calibration.same, calibration.different) == ("with-reference", 8, 8)


def test_calibration_from_released_store_is_readable_and_stale(output_from_af3ddfe):
    with Store(Path("runs")) as store:
        (row,) = store.query("SELECT character, population, scale FROM calibrations")
        calibration, is_stale = checks.get_latest_calibration(store, *row.values())
    assert (is_stale, [fit.model for fit in calibration.fits]) == (False, ["local/siglip", "local/dinov2"])
    (criteria,) = judgekit.check("character.toml", min(Path("new").rglob("*.png"))).characters
    assert criteria.calibration is None
    assert f"{calibration.id} is stale" in criteria.summary
