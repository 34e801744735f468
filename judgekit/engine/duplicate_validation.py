"""Rejection of trials whose image is a near-duplicate of the reference or of an earlier trial."""

from collections.abc import Iterable

from judgekit.engine.blinded_image_cache import BlindedImageCache
from judgekit.engine.controls import ControlSet, select_controls
from judgekit.engine.experiment_config import ExperimentConfig
from judgekit.engine.trial_builder import PendingTrial
from judgekit.store.image_cache import BlindedImage
from judgekit.vision.duplicates.detector import DuplicateDetector


class DuplicateValidator:
    """Compares each trial once, with the reference and the trials before it. Not thread-safe."""

    def __init__(self, image_cache: BlindedImageCache, reference: BlindedImage) -> None:
        self._image_cache, self._detector = image_cache, DuplicateDetector()
        self._pending_trials: list[PendingTrial] = []
        image_cache.find_duplicate(self._detector, reference)

    def check_duplicate(self, pending_trial: PendingTrial) -> str | None:
        """Add `pending_trial`, and return a phrase that names the image it duplicates, or None if it is distinct."""
        duplicate_index = self._image_cache.find_duplicate(
            self._detector, BlindedImage(pending_trial.trial.picture, pending_trial.signature)
        )
        self._pending_trials.append(pending_trial)
        if duplicate_index == 0:
            return "looks the same as the reference" + (", so the edit did not take" if pending_trial.recipe else "")
        return (
            None
            if duplicate_index is None
            else f"is the same picture as {_format_trial_name(self._pending_trials[duplicate_index - 1])}"
        )

    def validate_trials(self, pending_trials: Iterable[PendingTrial]) -> None:
        """Add `pending_trials`, and record an error at the spec location of each duplicate."""
        for pending_trial in pending_trials:
            if reason := self.check_duplicate(pending_trial):
                pending_trial.location.add_error(f"{pending_trial.trial.picture.source} {reason}".strip())


def validate_controls(image_cache: BlindedImageCache, controls: ControlSet) -> DuplicateValidator:
    """Record an error for each duplicate among the unrelated control and the lookalikes; return the validator."""
    validator = DuplicateValidator(image_cache, controls.reference)
    validator.validate_trials([controls.unrelated, *controls.lookalikes])
    return validator


async def prepare_controls(config: ExperimentConfig, image_cache: BlindedImageCache) -> ControlSet:
    """Choose and validate the controls. Raises InputError with every error that `config` has collected."""
    if controls := await select_controls(config, image_cache):
        validate_controls(image_cache, controls)
    config.errors.raise_if_any()
    assert controls
    return controls


def _format_trial_name(pending_trial: PendingTrial) -> str:
    source = pending_trial.trial.picture.source
    return f"{pending_trial.trial.variant} ({source})" if source else pending_trial.trial.variant
