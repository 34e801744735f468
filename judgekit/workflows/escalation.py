"""Judge arbitrary images in a blind run.

`escalate_images` creates the run, for both `compare` and `check`. `EscalationPanel` builds on it to decide the boundary
cases of `check`.
"""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from judgekit.analysis.verdicts import get_confident_verdict
from judgekit.engine.blinded_image_cache import BlindedImageCache, open_image_cache
from judgekit.engine.concurrency import map_in_threads
from judgekit.engine.controls import ControlSet
from judgekit.engine.duplicate_validation import prepare_controls
from judgekit.engine.experiment_config import ExperimentConfig, build_experiment_config
from judgekit.engine.options import RunOptions
from judgekit.engine.run_lifecycle import open_run
from judgekit.engine.trial_builder import PendingTrial
from judgekit.imaging.decoding import read_image
from judgekit.imaging.transforms import Pixels
from judgekit.judges.registry import get_provider
from judgekit.records.check_results import CheckedImage, CheckTarget, Escalation, Population
from judgekit.records.errors import make_input_error
from judgekit.records.judging import Seat
from judgekit.records.progress import WarningCollector
from judgekit.records.results import RunKind, RunResult
from judgekit.records.trials import Trial
from judgekit.report.check_pages import format_image_name, shorten_private_paths
from judgekit.report.summary import get_judge_hints
from judgekit.spec.protocol import parse_protocol
from judgekit.spec.validation import ConfigLocation, read_toml
from judgekit.store.image_cache import BlindedImage
from judgekit.workflows.detection.gallery_builder import GalleryCharacter
from judgekit.workflows.detection.pipeline import resolve_box_and_mask
from judgekit.workflows.report_refresh import publish_report_if_stale

# Segmentation methods that apply only where the figure has no scenery around it.
_SCENERY_FREE_METHODS = ("alpha", "plain background")
_CROP_MARGIN_DIVISOR = 12  # the margin around a detected box is its longer edge divided by this
# Declared, so that a new field of Trial does not start a finished run again.
_FINGERPRINT_TRIAL_FIELDS = (
    *("id", "role", "variant", "picture", "elements", "change", "description", "locks", "locked_colors"),
    *("inspection", "drift", "verdict", "votes", "repeats", "unsteady", "unsure", "passed_over"),
)


async def escalate_images(
    config: ExperimentConfig,
    image_cache: BlindedImageCache,
    controls: ControlSet,
    options: RunOptions,
    images: Mapping[str, BlindedImage],
    kind: RunKind,
    subject: str = "",
) -> tuple[RunResult, dict[str, Trial]]:
    """Judge `images` among `controls`, and return the run and each name's trial. Duplicates are judged once."""
    pending_trials: dict[str, PendingTrial] = {}
    for name, blinded_image in images.items():
        pending_trial = PendingTrial(
            Trial("", "variant", name, blinded_image.picture), blinded_image.signature, config.character.location
        )
        pending_trials.setdefault(blinded_image.picture.image, pending_trial)
    async with open_run(
        config,
        image_cache,
        controls,
        options,
        kind,
        [_get_trial_identity(pending_trial.trial) for pending_trial in pending_trials.values()],
        subject,
    ) as engine:
        await engine.judge_trials([*pending_trials.values(), *controls.pending_trials])
        result = publish_report_if_stale(image_cache.store, await engine.finish_run())
    trials = {trial.picture.image: trial for trial in result.trials if trial.role == "variant"}
    return result, {name: trials[blinded_image.picture.image] for name, blinded_image in images.items()}


def _get_trial_identity(trial: Trial) -> dict[str, object]:
    return {name: getattr(trial, name) for name in _FINGERPRINT_TRIAL_FIELDS}


def summarize_escalation(result: RunResult) -> Escalation:
    """Return the status, report path, cost and judge hints of the run `result`."""
    return Escalation(result.run, result.status, result.report, result.cost_usd, get_judge_hints(result))


@dataclass(frozen=True)
class EscalationPanel:
    """A protocol's judges and prepared controls, for the boundary cases of one character."""

    config: ExperimentConfig
    image_cache: BlindedImageCache
    controls: ControlSet
    options: RunOptions
    warnings: WarningCollector

    async def judge_images(
        self, boundary_images: Mapping[CheckTarget, CheckedImage], population: Population
    ) -> tuple[dict[CheckTarget, CheckedImage], Escalation]:
        """Return `boundary_images` updated with the judges' votes and verdicts, and a summary of the run."""
        display_paths = shorten_private_paths([image.path for image in boundary_images.values()])
        trial_names = {
            target: format_image_name(image, display_paths)
            + f" ({Path(target.character).name})" * bool(target.character)
            for target, image in boundary_images.items()
        }

        def blind_target(target: CheckTarget) -> BlindedImage:
            return self.image_cache.blind_pixels(_crop_target(target, boundary_images[target]))

        blinded_images = dict(
            zip(trial_names.values(), await map_in_threads(blind_target, boundary_images), strict=True)
        )
        run, trials = await escalate_images(
            self.config, self.image_cache, self.controls, self.options, blinded_images, "check", population
        )
        self.warnings.messages += [
            notice for notice in self.image_cache.warnings.messages if notice not in self.warnings.messages
        ]
        if run.weak_control:
            self.warnings.add(f"Weak control. {run.weak_control}")
        judged_images = {
            target: _apply_votes(image, trials[trial_names[target]]) for target, image in boundary_images.items()
        }
        return judged_images, summarize_escalation(run)


async def open_escalation_panel(
    stack: ExitStack, path: Path, gallery_character: GalleryCharacter, options: RunOptions, warnings: WarningCollector
) -> tuple[EscalationPanel | None, list[Seat]]:
    """Return the panel of the protocol at `path`, and all of its judge configurations.

    The panel is None if no judge reads the question; otherwise `stack` owns its image cache. Raises InputError if the
    character has no character file.
    """
    if (character := gallery_character.cast_entry.character) is None:
        raise make_input_error(
            f"needs a character file for {gallery_character.name}, who is only a folder of pictures", "--protocol"
        )
    protocol, _ = parse_protocol(
        read_toml(path), ConfigLocation(path, character.location.errors), character, options.judges
    )
    if not any(get_provider(judge_config).reads_question for judge_config in protocol.seats):
        character.location.errors.raise_if_any()
        warnings.add(f"{path.name} has only local judges, which see every picture already, so none is sent on.")
        return None, protocol.seats
    config = build_experiment_config(protocol, character)
    image_cache = stack.enter_context(open_image_cache(config, options))
    controls = await prepare_controls(config, image_cache)
    return EscalationPanel(config, image_cache, controls, options, warnings), protocol.seats


def _crop_target(target: CheckTarget, image: CheckedImage) -> Pixels:
    """Crop the image to the figure, which in a scene would otherwise reach the judges small and among other figures."""
    pixels = read_image(target.path)
    box, mask = resolve_box_and_mask(target, pixels)
    if box is None and image.isolated in _SCENERY_FREE_METHODS:
        return pixels
    if mask is not None:
        pixels = np.dstack([pixels[..., :3], (pixels[..., 3] * mask).astype(np.uint8)])
    left, top, right, bottom = image.box
    margin = 0 if target.box else max(right - left, bottom - top) // _CROP_MARGIN_DIVISOR
    return np.ascontiguousarray(pixels[max(0, top - margin) : bottom + margin, max(0, left - margin) : right + margin])


def _apply_votes(image: CheckedImage, trial: Trial) -> CheckedImage:
    image = replace(image, votes=trial.votes)
    if get_confident_verdict(trial) == "different":
        return replace(image, verdict="different", reasons=["the judges said different", *image.reasons])
    if get_confident_verdict(trial) == "same":
        return replace(image, verdict="same", reasons=[])
    reasons_by_verdict = {
        "same": "the judges said same, but were unsure",
        "different": "the judges said different, but were unsure",
        "boundary": "the judges disagree too",
    }
    return replace(image, reasons=[*image.reasons, reasons_by_verdict.get(trial.verdict, "the judges gave no verdict")])
