"""Selection of control images, whose correct answer is known, and of calibration images for local judges."""

import asyncio
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

from judgekit.blinding.randomization import choose_unrelated_control, reframe_reference
from judgekit.engine.blinded_image_cache import BlindedImageCache
from judgekit.engine.concurrency import gather_tasks, map_in_threads
from judgekit.engine.experiment_config import ExperimentConfig
from judgekit.engine.trial_builder import PendingTrial
from judgekit.imaging.decoding import validate_image_header
from judgekit.imaging.transforms import Pixels, flatten_alpha, is_opaque
from judgekit.judges.registry import get_provider
from judgekit.records.filesystem import list_images
from judgekit.records.trials import ImageRef, Trial, TrialRole
from judgekit.store.image_cache import BlindedImage

EXAMPLES_DIRECTORY = Path(str(files("judgekit.protocols")))
MAX_CALIBRATION_IMAGES = 16  # applies separately to the user's references and controls


@dataclass(frozen=True)
class AddedControl:
    """A control that is added because of an earlier failure."""

    pending_trial: PendingTrial
    judge_names: list[str]  # the judges that must pass it


@dataclass(frozen=True)
class ControlSet:
    """The blinded reference, controls and calibration images of an experiment."""

    reference: BlindedImage
    unrelated: PendingTrial
    known_same: PendingTrial
    lookalikes: list[PendingTrial]
    is_from_pool: bool
    calibration_references: list[ImageRef]  # empty if the panel has no local judge
    calibration_negatives: list[ImageRef]
    added_controls: Sequence[AddedControl] = ()

    @property
    def pending_trials(self) -> list[PendingTrial]:
        """Return the unrelated, known-same and lookalike trials, without the added controls."""
        return [self.unrelated, self.known_same, *self.lookalikes]


def list_bundled_controls() -> list[Path]:
    """Return the paths of the unrelated characters that ship with the package."""
    return list_images(EXAMPLES_DIRECTORY / "pool")


async def select_controls(config: ExperimentConfig, image_cache: BlindedImageCache) -> ControlSet | None:
    """Choose and blind the controls. Return None if that fails, with the reason in `config.errors`."""
    character, seed, location = config.character, config.protocol.seed, config.character.location
    needs_calibration = any(get_provider(judge_config).calibrates for judge_config in config.protocol.seats)

    def blind_source(source: tuple[str, Path | Pixels]) -> BlindedImage | None:
        key, image = source
        with config.errors.capture_errors(location.file, location.child(key).key):
            return image_cache.blind_file(image) if isinstance(image, Path) else image_cache.blind_pixels(image)
        return None

    async def blind_images(key: str, images: Sequence[Path | Pixels]) -> list[BlindedImage]:
        return [
            blinded for blinded in await map_in_threads(blind_source, [(key, image) for image in images]) if blinded
        ]

    negative_paths = character.unrelated_paths
    for path in negative_paths:
        with config.errors.capture_errors(location.file, location.child("controls").key):
            validate_image_header(path)
    references: Sequence[Path | Pixels] = character.references[:MAX_CALIBRATION_IMAGES] or [config.artwork.reference]
    unrelated_path = choose_unrelated_control(negative_paths or list_bundled_controls(), seed)
    blinded_references, unrelated, lookalikes = await gather_tasks(
        [
            blind_images("references", references),
            blind_images("controls", [unrelated_path]),
            blind_images("lookalikes", character.lookalikes),
        ]
    )
    # A pattern such as cast/*.png easily includes a reference.
    while negative_paths and unrelated and is_reference_duplicate(image_cache, blinded_references, unrelated[0]):
        if not (negative_paths := [path for path in negative_paths if path != unrelated_path]):
            location.child("controls").add_error(
                f"{unrelated_path.name} looks the same as a reference; list other characters"
            )
            return None
        image_cache.warnings.add(
            f"{unrelated_path.name} is a picture of {character.name}, so it is not used as a control."
        )
        unrelated = await blind_images("controls", [unrelated_path := choose_unrelated_control(negative_paths, seed)])
    if not (blinded_references and unrelated):
        return None
    for lookalike in lookalikes:
        if is_reference_duplicate(
            image_cache, blinded_references[1:], lookalike
        ):  # `validate_controls` checks the first
            location.child("lookalikes").add_error(f"{lookalike.picture.source} looks the same as a reference")
    remaining_paths = [path for path in negative_paths if path != unrelated_path]
    remaining_paths = random.Random(f"floor {seed}").sample(
        remaining_paths, min(len(remaining_paths), MAX_CALIBRATION_IMAGES)
    )
    negatives = await blind_images(
        "controls",
        [path for path in remaining_paths + list_bundled_controls() if path != unrelated_path and needs_calibration],
    )
    reference = blinded_references[0]
    known_same = await asyncio.to_thread(
        blind_reframed_image, image_cache, reference.key, lambda: config.artwork.reference, seed
    )

    def build_control(role: TrialRole, name: str, key: str, blinded: BlindedImage) -> PendingTrial:
        return PendingTrial(
            Trial("", role, name, blinded.picture), blinded.signature, location.child(key), source_key=blinded.key
        )

    return ControlSet(
        reference=reference,
        unrelated=build_control("unrelated", "unrelated", "controls", unrelated[0]),
        known_same=build_control("known-same", "known-same", "references", known_same),
        lookalikes=[
            build_control("lookalike", f"lookalike {number}", "lookalikes", blinded)
            for number, blinded in enumerate(lookalikes, 1)
        ],
        is_from_pool=not negative_paths,
        calibration_references=[blinded.picture for blinded in blinded_references if needs_calibration],
        # A copy of the control under another name is still the control.
        calibration_negatives=[
            blinded.picture
            for blinded in negatives
            if not (
                image_cache.is_near_duplicate(blinded, unrelated[0])
                or is_reference_duplicate(image_cache, blinded_references, blinded)
            )
        ],
    )


def is_reference_duplicate(
    image_cache: BlindedImageCache, references: Sequence[BlindedImage], candidate: BlindedImage
) -> bool:
    """Return whether `candidate` is a near-duplicate of any of `references`, and so cannot be another character."""
    return any(image_cache.is_near_duplicate(reference, candidate) for reference in references)


def blind_reframed_image(
    image_cache: BlindedImageCache, key: str, load_pixels: Callable[[], Pixels], seed: int | str
) -> BlindedImage:
    """Return a blinded reframing of the result of `load_pixels`, whose source key is `key`."""

    def render() -> Pixels:
        pixels = load_pixels()
        frame = reframe_reference(pixels, seed, image_cache.canvas.size)
        # The transparent padding around an opaque image must not be read as the figure's mask.
        return flatten_alpha(frame, image_cache.canvas.background) if is_opaque(pixels) else frame

    return image_cache.blind_rendered(["reframed", key, seed], render)
