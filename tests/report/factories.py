"""Factories for synthetic runs on the example art, covering everything that a report can display."""

import hashlib
import html
import re
from dataclasses import replace
from functools import cache

import numpy as np
from PIL import Image

from judgekit.analysis.agreement import compute_agreement, compute_proportion
from judgekit.analysis.findings import compute_findings, compute_stack_findings
from judgekit.blinding.normalization import Canvas
from judgekit.records.drift_results import (
    ColorMetrics,
    DriftInspection,
    DriftMeasurement,
    LimbRatio,
    MetricDisagreement,
    Proportions,
)
from judgekit.records.judging import DEFAULT_QUESTION
from judgekit.records.ledger_entries import Decision
from judgekit.records.results import JudgeSummary, RunResult
from judgekit.records.search_results import CoreResult, ThresholdBracket, Tolerance
from judgekit.records.trials import ImageRef, Trial, Vote
from tests.support.shared import REPOSITORY_ROOT

INJECTION_TEXT = "-\"'><img src=x onerror=alert(1)></script></style>{{7*7}} $(touch x) `id` |=\u202e" + "W" * 70
IMAGES_BY_HASH: dict[str, bytes] = {}
WREN_DIRECTORY = REPOSITORY_ROOT / "protocols" / "wren"
JUDGE_NAMES = ("openai/gpt-6.1-terra", "anthropic/claude-sonnet-5-6")
REASONS = {"same": "The face and the hair match the reference.", "different": "The hair reads as someone else's."}


def register_image(jpeg, size_px=1024, **fields):
    image_hash = hashlib.sha256(jpeg).hexdigest()
    IMAGES_BY_HASH[image_hash] = jpeg
    return ImageRef(image_hash, (0, 0, size_px, size_px), **fields)


@cache
def render_wren(*excluded_layers, desaturation=0.0, file=None):
    paths = [WREN_DIRECTORY / file] if file else sorted((WREN_DIRECTORY / "layers").iterdir())
    figure = Image.new("RGBA", (1024, 1024))
    for path in (path for path in paths if not any(name in path.stem for name in excluded_layers)):
        layer = Image.open(path).convert("RGBA")
        if desaturation and "hair" in path.stem:
            layer = Image.blend(layer, layer.convert("LA").convert("RGBA"), desaturation)
        figure.alpha_composite(layer.resize(figure.size))
    return register_image(Canvas().blind_image(np.asarray(figure)), source="/home/mika/art/front.png", removed=["EXIF"])


def make_trial(number, variant, image_ref, *answers, role="variant", judge_names=JUDGE_NAMES, **fields):
    is_tested = role in ("variant", "stack")
    measurements = [
        DriftMeasurement("costume", "clean", "#2b4079", "#2b4079"),
        DriftMeasurement("skin", "not-checked", "#fbdcc4", hint=True),
    ]
    defaults = {
        "elements": [variant.partition(".")[0]] if is_tested else [],
        "change": "removed",
        "drift": "clean",
        "inspection": DriftInspection("clean", is_tested, measurements),
        "verdict": answers[0] if len(set(answers)) == 1 else "boundary",
        "votes": [
            Vote(judge_name, answer, REASONS[answer]) for judge_name, answer in zip(judge_names, answers, strict=True)
        ],
    }
    fields = defaults | fields
    return Trial(
        f"{number:04d}", role, variant, image_ref, replies=[*fields["votes"], *fields.get("repeats", [])], **fields
    )


def make_judge(name, **fields):
    default_summary = JudgeSummary(
        name, name, True, 2, False, True, compute_proportion(5, 8), compute_proportion(3, 4), cost_usd=0.042
    )
    return replace(default_summary, is_person=name.startswith("human/"), **fields)


def make_run(trials, **fields):
    elements = {element: "" for trial in trials for element in trial.elements}
    result = RunResult(
        *("wren-0001", "run", "valid", "wren", "Wren", DEFAULT_QUESTION, 7, "2027-01-04T10:00:00+00:00"),
        database="runs/judgekit.db",
        report="runs/wren-0001/report.html",
        reference=render_wren(),
        elements=elements,
        judges=[make_judge(judge_name) for judge_name in JUDGE_NAMES],
        trials=trials,
        measured=compute_findings(elements, trials, JUDGE_NAMES),
        stacks=compute_stack_findings(trials, JUDGE_NAMES),
        decisions=[],
        agreement=compute_agreement([[vote.answer for vote in trial.votes] for trial in trials if trial.elements]),
        screen=False,
        cost_usd=0.084,
    )
    return replace(result, **fields)


def make_drifted_inspection(**fields):
    metrics = ColorMetrics(31.0, -0.19, -0.16, 2.0, 1.0, 4.2)
    bounds = replace(metrics, chroma_change=-0.21), replace(metrics, chroma_change=-0.1)
    measurement = DriftMeasurement(
        "hair_color", "drifted", "#e2501f", "#c95c38", metrics, *bounds, "16% duller", **fields
    )
    return DriftInspection("drifted", True, [measurement, DriftMeasurement("costume", "clean", "#2b4079", "#2b4079")])


def make_full_run(**fields):
    bones = [(0.5, 0.28, 0.5, 0.42), (0.5, 0.42, 0.42, 0.45), (0.42, 0.45, 0.34, 0.53), (0.5, 0.42, 0.5, 0.62)]
    pose = Proportions(bones, bones[:3], [LimbRatio("upper arm", 0.6, 0.8, True), LimbRatio("torso", 1.0, None, False)])
    same, different = ("same", "same"), ("different", "different")
    trials = [
        make_trial(1, "hardware.removed", render_wren("buttons", "belt", "buckles"), *same),
        make_trial(2, "unrelated", render_wren(file="others/sailor.png"), *different, role="unrelated"),
        make_trial(3, "hairstyle.removed", render_wren("hair"), *different),
        make_trial(
            4,
            "hair_color.dull",
            render_wren(desaturation=0.4),
            "same",
            "different",
            change="color",
            inspection=make_drifted_inspection(intended=True),
        ),
        make_trial(5, "reframed", render_wren(file="poses/hurrying.png"), *same, role="known-same"),
        make_trial(
            6,
            "satchel.gone",
            render_wren("satchel", desaturation=0.2),
            *different,
            inspection=make_drifted_inspection(),
            drift="drifted",
        ),
        make_trial(
            7, "satchel.gone+locked", render_wren("satchel"), *same, locks="satchel.gone", locked_colors=["hair_color"]
        ),
        make_trial(8, "plain", render_wren("satchel", "belt"), *same, role="stack", elements=["satchel", "hardware"]),
        make_trial(
            *(9, "pose.waving", render_wren(file="poses/waving.png"), *same),
            inspection=DriftInspection(proportions=pose),
            drift="not-checked",
            repeats=[Vote(JUDGE_NAMES[0], "same", repeat=1), Vote(JUDGE_NAMES[0], "different", repeat=2)],
            unsteady=True,
        ),
    ]
    extras = {
        "decisions": [
            Decision("hardware", "keep", "It is on all the merchandise.", "/home/mika/wren.toml", "2027-01-04"),
            Decision("hairstyle", "drop", "She wears a helmet all through book two.", "art lead", "2027-01-05"),
        ],
        "lens_notes": [
            MetricDisagreement(
                "hair_color", "lenses-disagree", "rgb_distance", "delta_e", ("0004", "0006"), True, "They differ."
            )
        ],
    }
    return make_run(trials, **extras | fields)


def make_scored_trial(number, variant, image_ref, impact, *, answer="same", **fields):
    """Return a trial like the recorded ones: both judges give `answer`, and are unsure above an `impact` of 15."""
    is_sure = impact <= 15
    votes = [
        Vote(judge_name, answer, REASONS[answer], sure=is_sure, percent_yes=100 - impact, impact=impact)
        for judge_name in JUDGE_NAMES
    ]
    defaults = {
        "votes": votes,
        "unsure": answer == "same" and not is_sure,
        "impact": impact,
        "impact_interval": (max(impact - 7, 0), min(impact + 7, 100)),
    }
    return make_trial(number, variant, image_ref, answer, answer, **defaults | fields)


def make_ranked_run(hair_color_impact=38, **fields):
    """Return a run whose ranks are hair_color, satchel, belt and pose. Only the last is not aligned."""
    trials = [
        make_scored_trial(1, "belt.removed", render_wren("belt"), 4),
        make_scored_trial(2, "hair_color.dull", render_wren(desaturation=0.2), 1, change="color"),
        make_scored_trial(3, "hair_color.gray", render_wren(desaturation=1.0), hair_color_impact, change="color"),
        make_scored_trial(4, "satchel.removed", render_wren("satchel"), 16),
        make_scored_trial(5, "pose.waving", render_wren(file="poses/waving.png"), 1, inspection=DriftInspection()),
    ]
    return make_run(trials, **fields)


def make_sweep_run():
    steps = {-10: ("same", "same"), -20: ("same", "different"), -40: ("different", "different")}
    trials = [
        make_trial(
            number,
            f"hair_color.{step}",
            render_wren(desaturation=-step / 100),
            *answers,
            repeats=[Vote(JUDGE_NAMES[0], answers[0], "", 1)],
        )
        for number, (step, answers) in enumerate(steps.items(), 1)
    ]
    tolerance = Tolerance(
        *("hair_color", "saturation", -100, -10, -40, "same down to -10%, split from -10% to -40%, different beyond"),
        *("#e2501f", "#d8552b", "#b86343"),
        brackets=[
            ThresholdBracket(JUDGE_NAMES[0], -20, -40, True, True, 9),
            ThresholdBracket(JUDGE_NAMES[1], -10, None, False, False, 9, [-20]),
        ],
        filmstrip=[(step, trial.id) for step, trial in zip(steps, trials, strict=True)],
    )
    return make_run(trials, kind="sweep", measured=[], tolerances=[tolerance])


def make_core_run():
    both = ["satchel", "hardware"]
    core = CoreResult(
        "satchel and hardware can go together", both, ["pose"], both, "0008", ["hairstyle"], "0003", ["Odd."]
    )
    return make_full_run(kind="core", measured=[], core=core)


def add_injection_text(value):
    """Return a copy of `value` with `INJECTION_TEXT` prefixed to every name and reason."""
    unchanged_fields = {
        "id",
        "role",
        "kind",
        "status",
        "verdict",
        "answer",
        "finding",
        "drift",
        "decision",
        "change",
        "axis",
    }
    unchanged_fields |= {"image", "trials", "filmstrip", "can_go_trial", "breaks_trial", "doubted_trial", "trial"}
    if isinstance(value, str):
        return INJECTION_TEXT + value
    if isinstance(value, list):
        return [add_injection_text(item) for item in value]
    if isinstance(value, dict):
        return {add_injection_text(key): add_injection_text(item) for key, item in value.items()}
    if hasattr(value, "__dataclass_fields__"):
        changed_fields = {
            name: add_injection_text(field_value)
            for name, field_value in vars(value).items()
            if name not in unchanged_fields or isinstance(value, RunResult)
        }
        return replace(
            value,
            **{name: field_value for name, field_value in changed_fields.items() if name not in ("kind", "status")},
        )
    return value


def make_large_run(trial_count, make_image, boundary_interval):
    """Return a run of `trial_count` trials on up to 50 elements. `make_image` maps a trial number to an image."""
    return make_run(
        [
            make_trial(
                number,
                f"part{number % 50}.v{number}",
                make_image(number),
                "same",
                "same" if number % boundary_interval else "different",
                inspection=make_drifted_inspection(intended=True),
                impact=number % 50,
                impact_interval=(max(number % 50 - 7, 0), number % 50 + 7),
            )
            for number in range(1, trial_count + 1)
        ]
    )


def register_unique_copy(jpeg, number):
    """Register `jpeg` under a new hash by appending `number`; decoders ignore trailing bytes."""
    return register_image(jpeg + str(number).encode())


def make_noise_jpeg():
    pixels = np.random.default_rng(0).integers(0, 256, (256, 256, 4), np.uint8)
    pixels[..., 3] = 255
    return Canvas().blind_image(pixels)


def extract_page_text(page):
    body = re.sub(r"<(style|script)\b.*?</\1>|</?(?:b|bdi|a)\b[^>]*>", "", page, flags=re.DOTALL)
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", body)).split())
