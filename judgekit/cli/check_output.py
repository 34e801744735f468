"""Terminal output of check, identify, calibrate and compare."""

import math

from judgekit.cli.terminal import print_heading, print_message, print_paragraph, print_table
from judgekit.records.check_results import (
    NOT_ISOLATED,
    POPULATION_DESCRIPTIONS,
    CalibrationResult,
    CheckedImage,
    CheckResult,
    Escalation,
)
from judgekit.records.compare_results import ArmResult, StudyResult
from judgekit.records.consistency_results import WHOLE_FIGURE, DeviationNote
from judgekit.records.formatting import format_count, format_usd
from judgekit.records.identify_results import IdentifyResult

MAX_LISTED_ROWS = 40
HISTOGRAM_BIN_COUNT = 30
_HISTOGRAM_GLYPHS = " ▁▂▃▄▅▆▇█"


def print_check(result: CheckResult) -> None:
    """Print each image's verdict, scores and notes, worst first."""
    from judgekit.analysis.check_verdicts import rank_by_severity
    from judgekit.report.check_pages import format_check_summary, format_image_name

    names = {criteria.character: criteria.name for criteria in result.characters}
    images = [result.images[index] for index in rank_by_severity(result.images)]
    if len(images) > MAX_LISTED_ROWS:
        images = [image for image in images if image.verdict != "same" or image.notes]
    print_message(f"{', '.join(names.values())}. {format_check_summary(result)}", bold=True)
    print_message()
    for image in images[:MAX_LISTED_ROWS]:
        character_suffix = f" as {names[image.character]}" * (len(names) > 1)
        print_message(f"  {image.verdict:9}  {format_image_name(image)}{character_suffix}  ({_format_scores(image)})")
        for remark in (*image.reasons, *map(_format_note, image.notes)):
            print_message(f"{'':13}{remark}")
    if omitted_count := len(result.images) - len(images[:MAX_LISTED_ROWS]):
        print_message(f"  {omitted_count:,} more in the report")
    for criteria in result.characters:
        print_paragraph(f"{criteria.name}: " * (len(names) > 1) + criteria.summary)
        for tolerance in criteria.tolerances:
            print_message(f"Tolerance of {tolerance}")
        if criteria.referral:
            _print_escalation(criteria.referral)
    _print_footer(result.notices, result.report)


def print_identify_result(result: IdentifyResult) -> None:
    """Print the characters found in each image, mismatches first."""
    from judgekit.report.identify_page import format_identify_headline, sort_mismatches_first

    names = {member.character: member.name for member in result.cast}
    print_message(format_identify_headline(result), bold=True)
    print_message()
    for image in (result.images[index] for index in sort_mismatches_first(result)[:MAX_LISTED_ROWS]):
        print_message(f"  {image.path}" + ": none of the cast" * (not image.found))
        for character in image.missing:
            print_message(f"    MISSING: {names[character]}")
        for figure in image.found:
            prefix = "perhaps " if figure.verdict != "same" else "UNEXPECTED: " * (figure.character in image.unexpected)
            print_message(f"    {prefix}{names[figure.character]} at {list(figure.box)}")
            for note in figure.notes:
                if note.part != WHOLE_FIGURE:  # nearly every figure in a scene has one, on the light
                    print_message(f"      {_format_note(note)}")
    if len(result.images) > MAX_LISTED_ROWS:
        print_message(f"  {len(result.images) - MAX_LISTED_ROWS:,} more in the report")
    if lighting_note_count := sum(
        note.part == WHOLE_FIGURE for image in result.images for figure in image.found for note in figure.notes
    ):
        print_paragraph(
            f"The light may hide a change of color in {format_count(lighting_note_count, 'figure')}; "
            "the report says which."
        )
    _print_footer(result.notices, result.report)


def print_calibration(result: CalibrationResult) -> None:
    """Print each fitted threshold with its score histograms and cross-validated error."""
    from judgekit.report.check_pages import ScoreHistogram, format_overlap

    print_message(f"{result.name}: calibrated.", bold=True)
    for calibration in result.calibrations:
        print_heading(
            f"{calibration.id}: {POPULATION_DESCRIPTIONS[calibration.population]}, "
            f"{calibration.same} same and {calibration.different} different"
        )
        for fit in calibration.fits:
            print_message(f"  {fit.model}: same from {fit.threshold:.2f}; {format_overlap(fit)}; error {fit.error:.0%}")
            histogram = ScoreHistogram.from_fit(fit, HISTOGRAM_BIN_COUNT)
            for label, scores in (("same", fit.same), ("different", fit.different)):
                bars = "".join(
                    _HISTOGRAM_GLYPHS[math.ceil(height * (len(_HISTOGRAM_GLYPHS) - 1))]
                    for height in histogram.heights[label]
                )
                print_message(f"    {label:9}  |{bars}|  {scores[0]:.2f} to {scores[-1]:.2f}")
        print_message(
            f"  Cross-validated error: {calibration.error:.0%}. "
            f"The built-in thresholds get {calibration.built_in_error:.0%} wrong."
        )
    _print_footer(result.notices, result.report)


def print_study(result: StudyResult) -> None:
    """Print each arm's metrics, the flags, and the pairs of arms on which metrics disagree."""
    from judgekit.report.check_pages import format_disagreement, format_face_matches, format_study_headline

    print_message(f"{result.name}. {format_study_headline(result)}", bold=True)
    print_message()
    titles = ["Arm", "Base model", "Identity (95% interval)", "Similarity (cosine)", "Prompt (mismatched)", "Rigidity"]
    has_faces = any(arm.faces for arm in result.arms)
    print_table(
        [
            titles + ["Face (SFace)"] * has_faces,
            *(_format_arm_row(arm) + [format_face_matches(arm)] * has_faces for arm in result.arms),
        ]
    )
    print_paragraph(
        "Similarity is the local models' score, from 0% for another character to 100%. In "
        f"plain cosine other characters average {result.floor:.2f}, and the references {result.ceiling:.2f}, which "
        "is their own rigidity."
    )
    if result.flags:
        print_heading("Flags")
        print_table([[flag.text] for flag in result.flags])
    if result.disagreements:
        print_heading("Where the axes disagree")
        print_table([[format_disagreement(pair)] for pair in result.disagreements[:MAX_LISTED_ROWS]])
    print_message()
    _print_escalation(result.panel)
    _print_footer(result.notices, result.report)


def _format_arm_row(arm: ArmResult) -> list[str]:
    identity, prompt = arm.identity, arm.adherence
    return [
        arm.name,
        arm.base_model,
        f"{identity.count} of {identity.total} ({identity.low:.0%} to {identity.high:.0%})" if identity.total else "-",
        f"{arm.similarity:z.0%} ({arm.cosine:.2f})",
        f"{prompt.own:z.3f} ({prompt.mismatched:z.3f})" if prompt else "-",
        "-" if arm.rigidity is None else f"{arm.rigidity:.2f}",
    ]


def _format_note(note: DeviationNote) -> str:
    return f"{'OFF MODEL: ' * note.flagged}{note.part}: {note.text}"


def _format_scores(image: CheckedImage) -> str:
    from judgekit.report.display_labels import format_answer

    scores = [f"{model.removeprefix('local/')} {model_score.score:z.2f}" for model, model_score in image.lenses.items()]
    if image.face:
        scores.append("no face found" if image.face.cosine is None else f"face {image.face.cosine:z.2f}")
    votes = [f"{vote.judge} {format_answer(vote)}" for vote in image.votes if vote.counted]
    return ", ".join([*scores, *votes, *["with its background"] * (image.isolated == NOT_ISOLATED)])


def _print_escalation(escalation: Escalation) -> None:
    print_message(f"Judged blind in {escalation.run}: {escalation.status}, cost {format_usd(escalation.cost_usd)}.")
    if escalation.remedies:
        print_table([[judge, hint] for judge, hint in escalation.remedies.items()])


def _print_footer(notices: list[str], report: str) -> None:
    for notice in notices:
        print_paragraph(notice)
    print_message()
    print_message(f"Report: {report}")
