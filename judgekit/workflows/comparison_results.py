"""The part of a comparison that depends on votes. It is recomputed from the store whenever a person rates the run."""

from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from judgekit.analysis import comparison_metrics
from judgekit.analysis.agreement import compute_proportion
from judgekit.analysis.verdicts import get_confident_verdict
from judgekit.imaging.arrays import Embeddings
from judgekit.records.check_results import FACE_COSINE_THRESHOLD
from judgekit.records.compare_results import ArmResult, StudyResult
from judgekit.records.formatting import format_count
from judgekit.records.identifiers import compute_fingerprint
from judgekit.records.results import RunResult
from judgekit.records.trials import Verdict
from judgekit.report.check_pages import write_study_page
from judgekit.store import checks
from judgekit.store.database import Store
from judgekit.store.history.run_results import read_run_result
from judgekit.workflows.escalation import summarize_escalation


@dataclass(frozen=True)
class StudyMeasurements:
    """The local models' stored measurements. Images are keyed by path, in the order of their embeddings."""

    measured: StudyResult
    rigid_from: float  # rigidity threshold, as a mean cosine
    blinded: dict[str, str]  # digest of each blinded image
    thumbnails: dict[str, str]  # digest of each thumbnail
    recognized: list[str]  # paths that the local models accept; used where the judges gave no verdict
    portrait: str  # digest of the reference thumbnail


def format_arm_trial_name(arm: str, index: int) -> str:
    """Return the trial name of the image at zero-based `index` in `arm`."""
    return f"{arm} #{index + 1}"


def finalize_study(store: Store, study: StudyMeasurements, embeddings: Embeddings, run: RunResult) -> StudyResult:
    """Store `study` and `embeddings` (a row for each image) with `run`, write the report and return the result."""
    checks.save_cached_record(store, _compute_cache_key(run.run), study)
    checks.save_embedding(store, _compute_cache_key(run.run), embeddings.astype("<f4").tobytes())
    return _publish_study(store, study, embeddings, run)


def refresh_study_report(store: Store, run_id: str) -> None:
    """Rewrite the comparison report of `run_id`, if that run has a stored study."""
    study = checks.get_cached_record(store, StudyMeasurements, _compute_cache_key(run_id))
    embedding_bytes = checks.get_embedding(store, _compute_cache_key(run_id))
    if study and embedding_bytes:
        embeddings = np.frombuffer(embedding_bytes, "<f4").reshape(len(study.blinded), -1)
        _publish_study(store, study, embeddings, read_run_result(store, run_id))


def _compute_cache_key(run_id: str) -> str:
    return compute_fingerprint("study", 1, run_id)


def _publish_study(store: Store, study: StudyMeasurements, embeddings: Embeddings, run: RunResult) -> StudyResult:
    verdicts_by_digest = {
        trial.picture.image: get_confident_verdict(trial) for trial in run.trials if trial.role == "variant"
    }
    verdicts = {path: verdicts_by_digest[image] for path, image in study.blinded.items()}
    embeddings_by_path = dict(zip(study.blinded, embeddings, strict=True))
    arms = [_apply_verdicts(arm, verdicts, embeddings_by_path, set(study.recognized)) for arm in study.measured.arms]
    result = replace(
        study.measured,
        judges=[judge.name for judge in run.judges],
        panel=summarize_escalation(run),
        arms=arms,
        flags=comparison_metrics.build_arm_flags(arms, study.measured.ceiling, study.rigid_from),
        disagreements=comparison_metrics.find_arm_disagreements(arms),
        notices=list(dict.fromkeys([*_build_notices(run, arms), *study.measured.notices])),
        report=Path(run.report).with_name("compare.html").as_posix(),
    )
    write_study_page(result, store.read_image(study.portrait), lambda path: store.read_image(study.thumbnails[path]))
    return result


def _apply_verdicts(
    arm: ArmResult, verdicts: dict[str, Verdict], embeddings_by_path: dict[str, Embeddings], recognized_paths: set[str]
) -> ArmResult:
    images = [replace(image, verdict=verdicts[image.path]) for image in arm.pictures]
    counts = Counter(image.verdict for image in images)
    matching_embeddings = [
        embeddings_by_path[image.path]
        for image in images
        if image.verdict == "same" or (image.verdict in ("incomplete", "undecided") and image.path in recognized_paths)
        if image.face is None or image.face >= FACE_COSINE_THRESHOLD
    ]
    rigidity = comparison_metrics.compute_rigidity(np.stack(matching_embeddings)) if matching_embeddings else None
    identity = compute_proportion(counts["same"], counts["same"] + counts["different"] + counts["boundary"])
    return replace(arm, identity=identity, pictures=images, variety=None if rigidity is None else 1 - rigidity)


def _build_notices(run: RunResult, arms: list[ArmResult]) -> list[str]:
    unjudged_count = sum(len(arm.pictures) - arm.identity.total for arm in arms)
    notices = {
        "Fewer than two judges passed the controls, so identity was not measured.": run.status == "invalid",
        f"Identity leaves out {format_count(unjudged_count, 'picture')} without a verdict.": unjudged_count
        and run.status != "invalid",
        "This is a likeness check: its local models also measure similarity, so those two axes are not independent. "
        "Choose judges that read the question to tell them apart.": run.screen,
        f"Weak control. {run.weak_control}": run.weak_control,
    }
    return [*run.notices, *(text for text, applies in notices.items() if applies)]
