"""Rendering and blinding of an experiment's variants into pending trials."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from judgekit.engine.blinded_image_cache import BlindedImageCache, get_large_image_lock
from judgekit.engine.concurrency import map_in_threads
from judgekit.engine.experiment_config import ExperimentConfig
from judgekit.imaging.decoding import read_image_bytes, validate_image_header
from judgekit.imaging.transforms import get_size
from judgekit.records.drift_results import Proportions
from judgekit.records.errors import InputError
from judgekit.records.identifiers import compute_fingerprint, hash_content
from judgekit.records.trials import ImageRef, Trial, TrialRole
from judgekit.spec.character import RegionConfig
from judgekit.spec.validation import ConfigLocation
from judgekit.variants.layers.variant_renderer import VariantRenderError
from judgekit.variants.recipes import Recipe
from judgekit.vision.pose.proportions import compare_poses, read_pose

MIN_DEFERRED_TRIALS = 24  # fewer decode quickly, so they are validated before any paid request


@dataclass(frozen=True)
class PendingTrial:
    """A trial that has no neutral id yet."""

    trial: Trial
    signature: bytes
    location: ConfigLocation
    recipe: Recipe | None = None
    proportions: Proportions | None = None
    source_key: str = ""  # the cache key of the blinded image's source

    @property
    def trial_key(self) -> tuple[TrialRole, str]:
        """Return the role and variant name, which identify the trial within a run."""
        return self.trial.role, self.trial.variant

    @property
    def is_deferred(self) -> bool:
        """Return whether only the image header is validated, so the engine decodes it while requests are sent."""
        return not self.signature


async def build_pending_trials(
    config: ExperimentConfig,
    image_cache: BlindedImageCache,
    recipes: Sequence[Recipe],
    generated_paths: Mapping[str, Path] = {},
) -> list[PendingTrial]:
    """Build a trial for each recipe in parallel, omitting those for which `build_pending_trial` returns None."""
    image_cache.warnings.progress.expect("Blinding", len(recipes))
    pending_trials = await map_in_threads(
        lambda recipe: build_pending_trial(config, image_cache, recipe, generated_paths.get(recipe.name)), recipes
    )
    return [pending_trial for pending_trial in pending_trials if pending_trial]


def build_pending_trial(
    config: ExperimentConfig, image_cache: BlindedImageCache, recipe: Recipe, generated_path: Path | None = None
) -> PendingTrial | None:
    """Render or read the image of `recipe`, and blind it.

    Return None on failure: invalid input is recorded as an error, and a variant that cannot be rendered as a warning.
    """
    with _capture_recipe_errors(recipe):
        if generated_path:
            blinded = image_cache.blind_file(generated_path)
            blinded = replace(blinded, picture=replace(blinded.picture, source=""))
        elif recipe.image:
            blinded = image_cache.blind_file(recipe.image)
        else:
            try:
                with get_large_image_lock(get_size(config.artwork.reference)):
                    blinded = image_cache.blind_pixels(config.artwork.render_recipe(recipe))
            except VariantRenderError as error:
                image_cache.warnings.add(f"{recipe.name} was not judged: {error.problems[0].message}")
                return None
        if recipe.regions:
            config.artwork.get_known_regions(recipe)  # report invalid regions now, not during drift inspection
        image_cache.warnings.progress.advance("Blinding")
        trial = build_trial(recipe, blinded.picture)
        return PendingTrial(
            trial, blinded.signature, recipe.location, recipe, _measure_proportions(config, recipe), blinded.key
        )
    return None


async def build_deferred_trials(
    config: ExperimentConfig, image_cache: BlindedImageCache, recipes: Sequence[Recipe]
) -> dict[str, PendingTrial]:
    """Return trials for the supplied images not yet decoded, by name; empty if fewer than MIN_DEFERRED_TRIALS."""

    def build_deferred_trial(recipe: Recipe) -> PendingTrial | None:
        with suppress(InputError):  # `build_pending_trial` reports it before any request is sent
            if recipe.image and not (
                recipe.regions or image_cache.has_key(key := image_cache.get_file_key(recipe.image))
            ):
                trial = build_trial(recipe, ImageRef("", (0, 0, 0, 0)))
                return PendingTrial(trial, b"", recipe.location, recipe, _measure_proportions(config, recipe), key)
        return None

    deferred = {
        pending_trial.trial.variant: pending_trial
        for pending_trial in await map_in_threads(build_deferred_trial, recipes)
        if pending_trial
    }
    return deferred if len(deferred) >= MIN_DEFERRED_TRIALS else {}


def compute_regions_digest(regions: Mapping[str, RegionConfig]) -> str:
    """Return a fingerprint of the region definitions and of their mask files' contents."""
    return compute_fingerprint(
        {
            name: [region.color, region.layers, region.box, region.mask and hash_content(read_image_bytes(region.mask))]
            for name, region in regions.items()
        }
    )


def build_trial(recipe: Recipe, image: ImageRef) -> Trial:
    """Return the trial of `recipe` on `image`, with an empty id."""
    return Trial(
        "",
        recipe.role,
        recipe.name,
        image,
        recipe.elements,
        recipe.change,
        recipe.description,
        recipe.rebuilds,
        recipe.locks,
    )


def _capture_recipe_errors(recipe: Recipe) -> AbstractContextManager[None]:
    location = recipe.location.child("image") if recipe.image else recipe.location
    return location.errors.capture_errors(location.file, location.key)


def _measure_proportions(config: ExperimentConfig, recipe: Recipe) -> Proportions | None:
    if not (recipe.pose and config.character.pose):
        return None
    reference_size = get_size(config.artwork.reference)
    size = validate_image_header(recipe.image) if recipe.image else reference_size
    return compare_poses(read_pose(config.character.pose, reference_size), read_pose(recipe.pose, size))
