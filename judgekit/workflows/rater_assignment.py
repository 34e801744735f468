"""Assign trials to a person who joins a run: the regular trials, and one more control for each earlier failure."""

from collections import Counter

from judgekit.records.filesystem import get_natural_sort_key
from judgekit.records.identifiers import normalize_judge_name
from judgekit.records.trials import ImageRef, Trial, TrialRole
from judgekit.store import runs
from judgekit.store.database import Store
from judgekit.store.history.control_results import get_control_failures, is_added_control


def assign_rater_trials(store: Store, run: runs.StoredRun, rater_name: str) -> list[Trial]:
    """Return the trials of `rater_name` in ID order, adding any missing control to the run."""
    failure_counts = Counter(get_control_failures(store, run.character).get(normalize_judge_name(rater_name), ()))
    required_controls = {
        f"{role} {number}": role for role, count in failure_counts.items() for number in range(2, count + 2)
    }
    with store.transaction():
        trials = runs.get_trials(store, run.id)
        existing_controls = {trial.variant for trial in trials if is_added_control(trial)}
        for name in sorted(required_controls.keys() - existing_controls):
            trials.append(_build_added_control(store, run, trials, required_controls[name], name))
            runs.add_trials(store, run.id, trials[-1:])
    assigned_trials = (trial for trial in trials if not is_added_control(trial) or trial.variant in required_controls)
    return sorted(assigned_trials, key=lambda trial: get_natural_sort_key(trial.id))


def _build_added_control(store: Store, run: runs.StoredRun, trials: list[Trial], role: TrialRole, name: str) -> Trial:
    """Build the control from the run's stored images, since the source files may have changed or moved."""
    from judgekit.blinding.normalization import Canvas, crop_from_canvas
    from judgekit.blinding.randomization import generate_unused_ids, reframe_reference

    settings = run.spec["protocol"]["canvas"]
    canvas = Canvas(settings["size"], tuple(settings["background"]))
    source_image = (
        run.reference if role == "known-same" else next(trial.picture for trial in trials if trial.role == role)
    )
    reframed = reframe_reference(
        crop_from_canvas(store.read_image(source_image.image), source_image.box, canvas.size),
        f"{run.id} {name}",
        canvas.size,
    )
    image = ImageRef(store.save_image(canvas.blind_image(reframed)), (0, 0, canvas.size, canvas.size), side=canvas.size)
    return Trial(next(generate_unused_ids({trial.id for trial in trials})), role, name, image)
