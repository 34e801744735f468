import json
from collections import Counter
from pathlib import Path

import pytest

import judgekit
from judgekit.store.database import Store
from judgekit.vision.inference.encoders import ImageEncoder
from judgekit.workflows.rate import RaterSession
from tests.support.browser import PHONE_VIEWPORT, fits_viewport
from tests.support.mock_server import judge_by_colors

pytestmark = pytest.mark.model

STUDY_TOML = """
character = "wren/character.toml"
prompts = ["a girl running in a hurry", "a girl waving hello"]

[[arms]]
generator = "honest"
base_model = "Flux.1 dev"
images = ["same/hurrying.png", "same/waving.png"]

[[arms]]
generator = "<b>copier</b>"
base_model = "FLUX 1-dev"
images = ["same/copy0.jpg", "same/copy2.jpg"]

[[arms]]
generator = "stranger"
base_model = "SDXL"
pictures = [
  { image = "different/laughing.png", prompt = "a girl running in a hurry" },
  { image = "different/lighting.png", prompt = "a girl waving hello" },
]
"""


@pytest.mark.browser
def test_reference_copies_are_flagged_and_other_character_scores_low(workspace, cli, open_page, monkeypatch):
    Path("study.toml").write_text(STUDY_TOML)
    encode_counts, encode = Counter(), ImageEncoder.encode_square

    def encode_and_count(encoder, *arguments, **options):
        encode_counts[encoder, arguments[0].tobytes()] += 1
        return encode(encoder, *arguments, **options)

    monkeypatch.setattr(ImageEncoder, "encode_square", encode_and_count)
    result = cli("compare", "study.toml", "--json")
    assert len({encoder for encoder, _ in encode_counts}) == 2
    # Only SigLIP is counted: both judges need DINOv2, and may encode a control concurrently.
    assert {count for (encoder, _), count in encode_counts.items() if encoder.config.name == "siglip"} == {1}
    assert result.exit_code == 0
    study = result.document
    varied_arm, copying_arm, unrelated_arm = study["arms"]

    flagged = {flag["kind"]: flag["arms"] for flag in study["flags"] if flag["kind"] != "ignores-prompts"}
    assert flagged == {"copies-reference": ["<b>copier</b>"], "shared-base-model": ["honest", "<b>copier</b>"]}
    assert [arm["copies_reference"] for arm in study["arms"]] == [False, True, False]
    assert copying_arm["rigidity"] > study["ceiling"] > study["floor"]
    assert unrelated_arm["similarity"] < 0.4 < 0.7 < varied_arm["similarity"]
    assert (varied_arm["identity"]["count"], unrelated_arm["identity"]["count"]) == (2, 0)
    assert varied_arm["identity"]["low"] == pytest.approx(0.342, abs=0.001)
    assert varied_arm["adherence"]["lift"] > 0.01 > abs(copying_arm["adherence"]["lift"])
    assert ["honest", "<b>copier</b>"] in [pair["arms"] for pair in study["disagreements"]]
    assert (unrelated_arm["variety"], varied_arm["variety"] > copying_arm["variety"]) == (None, True)
    assert not any(
        "variety" in pair["second_leads"] for pair in study["disagreements"] if pair["arms"][1] == "stranger"
    )
    assert judgekit.show(study["panel"]["run"]).kind == "compare"

    page = open_page(Path(study["report"]).resolve(), viewport=PHONE_VIEWPORT)
    assert page.locator(".arm h3").all_inner_texts() == ["honest", "<b>copier</b>", "stranger"]
    assert fits_viewport(page)


def test_all_study_errors_are_reported_before_any_call(workspace, disabled_models, server):
    invalid_study = STUDY_TOML.replace('base_model = "SDXL"', "").replace(', "same/copy2.jpg"', "")
    Path("study.toml").write_text('protocol = "panel.toml"\n' + invalid_study)
    Path("same/waving.png").write_text("not a picture")
    with pytest.raises(judgekit.InputError) as raised:
        judgekit.compare("study.toml")
    assert {issue.key for issue in raised.value.problems} == {"arms[1]", "arms[2]", "arms[3].base_model"}
    assert not server.calls


TWO_ARM_STUDY_TOML = """
protocol = "panel.toml"
character = "wren/character.toml"
arms = [
  { generator = "one", base_model = "A", images = ["same/hurrying.png", "same/waving.png"] },
  { generator = "two", base_model = "B", images = ["same/copy0.jpg", "same/copy2.jpg"] },
]
"""


def test_study_report_is_refreshed_after_human_rating(workspace, server):
    server.decide_response = judge_by_colors
    Path("study.toml").write_text(TWO_ARM_STUDY_TOML)
    study = judgekit.compare("study.toml")
    with Store(Path("runs")) as store:
        token = RaterSession(store, None, "Ada").get_form().token
    answers = {trial.id: "same" if trial.role == "known-same" else "different" for trial in judgekit.show().trials}
    Path("answers.json").write_text(json.dumps({"token": token, "answers": answers}))
    judgekit.import_rating("answers.json")
    assert "human/Ada" in Path(study.report).read_text(encoding="utf-8")
