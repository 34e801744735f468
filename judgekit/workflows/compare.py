"""The `compare` command: compare image generators on identity, similarity, prompt adherence and rigidity."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

import cv2
import numpy as np

from judgekit.analysis import comparison_metrics
from judgekit.analysis.agreement import compute_proportion
from judgekit.engine.blinded_image_cache import BlindedImageCache, open_image_cache
from judgekit.engine.concurrency import map_in_threads
from judgekit.engine.duplicate_validation import prepare_controls
from judgekit.engine.experiment_config import ExperimentConfig, build_experiment_config
from judgekit.engine.options import RunOptions
from judgekit.imaging.arrays import Embeddings
from judgekit.imaging.foreground import Figure
from judgekit.imaging.transforms import Pixels, decode_image
from judgekit.records.check_results import NOT_ISOLATED, FaceMatch
from judgekit.records.compare_results import ArmImage, ArmResult, StudyResult
from judgekit.records.errors import ErrorCollector
from judgekit.records.formatting import format_count
from judgekit.spec.cast import CastEntry
from judgekit.spec.study import ArmConfig, read_study
from judgekit.store.image_cache import BlindedImage
from judgekit.vision.inference.encoders import TextEncoder, normalize_vectors
from judgekit.vision.recognition.augmentation import augment_figure
from judgekit.vision.recognition.classifier import Prediction
from judgekit.workflows.comparison_results import StudyMeasurements, finalize_study, format_arm_trial_name
from judgekit.workflows.detection.character_resolution import get_model_directories
from judgekit.workflows.detection.face_matching import FaceMatcher, create_face_matcher
from judgekit.workflows.detection.gallery_builder import GalleryBuilder, GalleryCharacter
from judgekit.workflows.detection.pipeline import encode_figure_thumbnail, get_reference_thumbnail
from judgekit.workflows.escalation import escalate_images, summarize_escalation

_LAYOUT_SIZE_PX = 24  # coarse enough to tolerate a small crop or rotation, fine enough to distinguish poses
_MIN_SIMILARITY_RANGE = 0.05  # cosine; below this distance from floor to ceiling, the report warns


@dataclass(frozen=True)
class _ArmImageMeasurement:
    """The local models' measurements of one generated image."""

    prediction: Prediction
    figure_embedding: Embeddings  # of the isolated figure, by both models
    scene_embedding: Embeddings | None  # of the whole image, by SigLIP; None if the image has no prompt
    layout: Embeddings
    is_isolated: bool
    thumbnail: str  # digest in the store
    face: FaceMatch | None


async def compare_generators(path: Path, options: RunOptions) -> StudyResult:
    """Measure and judge the arms of the study file at `path`, write the report and return the result."""
    protocol, character, arms = read_study(path, ErrorCollector(), list(options.judges))
    config = build_experiment_config(protocol, character)
    with open_image_cache(config, options, [file for arm in arms for file, _ in arm.images]) as image_cache:
        blinded_images = await _blind_arm_images(config, image_cache, arms)
        controls = await prepare_controls(config, image_cache)
        # Measure before judging, so that a failed model download costs no votes.
        gallery_character = GalleryCharacter(
            CastEntry.from_character(config.character), image_cache.store, config.artwork
        )
        model_directories = get_model_directories(protocol.seats)
        gallery = GalleryBuilder(image_cache.store, [gallery_character], model_directories, image_cache.warnings)
        face_matcher = create_face_matcher(gallery_character, image_cache.store, image_cache.warnings)
        await gallery.load_embeddings()
        prompt_embeddings = _embed_prompts(arms, model_directories.get("siglip"))
        prompted_files = {file for arm in arms for file, prompt in arm.images if prompt in prompt_embeddings}

        def measure_file(file: Path) -> _ArmImageMeasurement:
            measurement = _measure_image(
                gallery,
                gallery_character.id,
                face_matcher,
                decode_image(image_cache.load_cutout(blinded_images[file].picture)),
                embed_scene=file in prompted_files,
            )
            options.progress.advance("Measuring")
            return measurement

        options.progress.expect("Measuring", len(blinded_images))
        measurements = dict(zip(blinded_images, await map_in_threads(measure_file, blinded_images), strict=True))
        scale, reference_layouts = await _build_similarity_scale(gallery, gallery_character)
        images_by_trial_name = {
            format_arm_trial_name(arm.name, index): blinded_images[file]
            for arm in arms
            for index, (file, _) in enumerate(arm.images)
        }
        run, _ = await escalate_images(config, image_cache, controls, options, images_by_trial_name, "compare")
        unjudged_result = StudyResult(
            run.character,
            run.name,
            [],
            summarize_escalation(run),
            scale.floor,
            scale.ceiling,
            [_summarize_arm(arm, measurements, scale, reference_layouts, prompt_embeddings) for arm in arms],
            [],
            [],
            [
                *image_cache.warnings.messages,
                *_build_notices(
                    scale,
                    [*measurements.values()],
                    len(prompt_embeddings),
                    uses_bundled_controls=not gallery.control_embeddings,
                ),
            ],
            "",
        )
        study = StudyMeasurements(
            unjudged_result,
            scale.rigidity_threshold,
            {str(file): blinded_image.picture.image for file, blinded_image in blinded_images.items()},
            {str(file): measurement.thumbnail for file, measurement in measurements.items()},
            [str(file) for file, measurement in measurements.items() if measurement.prediction.verdict == "same"],
            image_cache.store.save_image(get_reference_thumbnail(gallery, gallery_character.id)),
        )
        return finalize_study(
            image_cache.store,
            study,
            np.stack([measurement.figure_embedding for measurement in measurements.values()]),
            run,
        )


async def _blind_arm_images(
    config: ExperimentConfig, image_cache: BlindedImageCache, arms: Sequence[ArmConfig]
) -> dict[Path, BlindedImage]:
    """Blind every image of `arms`. An unreadable image is omitted, and its error is added to `config.errors`."""
    locations = {file: arm.location for arm in arms for file, _ in arm.images}

    def blind_file(file: Path) -> BlindedImage | None:
        with config.errors.capture_errors(locations[file].file, locations[file].key):
            return image_cache.blind_file(file)
        return None

    return {
        file: blinded_image
        for file, blinded_image in zip(locations, await map_in_threads(blind_file, locations), strict=True)
        if blinded_image
    }


def _measure_image(
    gallery: GalleryBuilder, character_id: str, face_matcher: FaceMatcher | None, pixels: Pixels, *, embed_scene: bool
) -> _ArmImageMeasurement:
    """Measure one image. `pixels` must equal the local judges' input, so that they reuse the scorer's cached figure."""
    match = gallery.scorer.locate_character(pixels, gallery.classifier, character_id)
    return _ArmImageMeasurement(
        gallery.downgrade_ambiguous_match(match.prediction, match.embedding),
        match.embedding.combined_embedding,
        gallery.scorer.embed_scene(pixels) if embed_scene else None,
        _compute_layouts(match.figure)[0],
        match.figure.segmentation_method != NOT_ISOLATED,
        gallery.store.save_image(encode_figure_thumbnail(pixels)),
        face_matcher.find_best_match(pixels) if face_matcher else None,
    )


def _compute_layouts(figure: Figure) -> Embeddings:
    """Return a matrix of two unit row vectors: the downscaled figure and its mirror image."""
    downscaled = cv2.resize(figure.pixels, (_LAYOUT_SIZE_PX, _LAYOUT_SIZE_PX), interpolation=cv2.INTER_AREA)[..., :3]
    centered = (downscaled - downscaled.mean(axis=(0, 1))).astype(np.float32)
    return normalize_vectors(np.stack([centered.ravel(), centered[:, ::-1].ravel()]))


async def _build_similarity_scale(
    gallery: GalleryBuilder, gallery_character: GalleryCharacter
) -> tuple[comparison_metrics.SimilarityScale, Embeddings]:
    """Return the similarity scale and the layout vectors of the references."""
    figures = await map_in_threads(gallery.isolate_figure, gallery_character.references)
    groups = (
        gallery.reference_embeddings[gallery_character.id],
        await map_in_threads(gallery.scorer.embed_figure, augment_figure(figures[0])),
    )
    references, reframed, negatives = (
        np.stack([embedding.combined_embedding for embedding in group])
        for group in (*groups, gallery.control_embeddings or gallery.pool_embeddings)
    )
    scale = comparison_metrics.SimilarityScale.from_embeddings(references, reframed, negatives)
    return scale, np.concatenate([_compute_layouts(figure) for figure in figures])


def _embed_prompts(arms: Sequence[ArmConfig], model_directory: str | None) -> dict[str, Embeddings]:
    """Return each prompt's embedding; nothing for fewer than two prompts, since adherence needs a mismatch."""
    prompts = list(dict.fromkeys(prompt for arm in arms for _, prompt in arm.images if prompt))
    return (
        dict(zip(prompts, TextEncoder(model_directory).embed_prompts(prompts), strict=True)) if len(prompts) > 1 else {}
    )


def _summarize_arm(
    arm: ArmConfig,
    measurements_by_file: Mapping[Path, _ArmImageMeasurement],
    scale: comparison_metrics.SimilarityScale,
    reference_layouts: Embeddings,
    prompt_embeddings: Mapping[str, Embeddings],
) -> ArmResult:
    """Return the arm's metrics that need no votes.

    Similarity is the classifier's score, because a plain cosine also rewards a shared style.
    """
    measurements = [measurements_by_file[file] for file, _ in arm.images]
    figure_embeddings = np.stack([measurement.figure_embedding for measurement in measurements])
    similarities = [measurement.prediction.score for measurement in measurements]
    similarity = fmean(similarities)
    rigidity = comparison_metrics.compute_rigidity(figure_embeddings)
    is_near_copy = comparison_metrics.detect_near_copies(
        np.stack([measurement.layout for measurement in measurements]), reference_layouts, similarities
    )
    face_cosines = [measurement.face.cosine if measurement.face else None for measurement in measurements]
    images = [
        ArmImage(str(file), prompt, "incomplete", similarities[index], is_near_copy[index], face_cosines[index])
        for index, (file, prompt) in enumerate(arm.images)
    ]
    scene_prompt_pairs = [
        (measurements_by_file[file].scene_embedding, prompt)
        for file, prompt in arm.images
        if prompt and prompt in prompt_embeddings
    ]
    # Against the arm's own prompts, one image repeated for all of them scores exactly the baseline.
    candidate_prompts = list(dict.fromkeys(prompt for _, prompt in scene_prompt_pairs))
    candidate_prompts = candidate_prompts if len(candidate_prompts) > 1 else list(prompt_embeddings)
    scenes = np.array([scene for scene, _ in scene_prompt_pairs])
    prompt_indices = [candidate_prompts.index(prompt) for _, prompt in scene_prompt_pairs]
    return ArmResult(
        arm.name,
        arm.generator,
        arm.base_model,
        compute_proportion(0, 0),
        similarity,
        scale.compute_mean_cosine(figure_embeddings),
        comparison_metrics.compute_adherence(
            scenes, np.array([prompt_embeddings[prompt] for prompt in candidate_prompts]), prompt_indices
        ),
        rigidity,
        comparison_metrics.is_copying_reference(is_near_copy, similarity, rigidity, scale),
        images,
        faces=comparison_metrics.summarize_faces(face_cosines) if measurements[0].face else None,
    )


def _build_notices(
    scale: comparison_metrics.SimilarityScale,
    measurements: Sequence[_ArmImageMeasurement],
    prompt_count: int,
    *,
    uses_bundled_controls: bool,
) -> list[str]:
    unisolated_count = sum(not measurement.is_isolated for measurement in measurements)
    notices = {
        "With one reference, the ceiling comes from reframed copies of it, and is rough. "
        "Add references in other poses.": len(scale.references) == 1,
        "The floor comes from the bundled pool, so another character in the same style may land above it. "
        "Add `controls` in your own style.": uses_bundled_controls,
        "The references are hardly more like each other than like other characters, so similarity means little.": (
            scale.ceiling - scale.floor < _MIN_SIMILARITY_RANGE
        ),
        "Prompt adherence needs at least two different prompts, so it was not measured.": not prompt_count,
        f"In {format_count(unisolated_count, 'picture')} the character could not be put on grey, so the background "
        "counts toward similarity and rigidity too.": unisolated_count,
    }
    return [text for text, applies in notices.items() if applies]
