"""Extra controls for judges that failed earlier ones.

Each control that a judge has failed on a character adds one on a new image, so that rerunning until the judge passes by
chance does not qualify it.
"""

import random
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from judgekit.engine.blinded_image_cache import BlindedImageCache
from judgekit.engine.concurrency import map_in_threads
from judgekit.engine.controls import (
    AddedControl,
    ControlSet,
    blind_reframed_image,
    is_reference_duplicate,
    list_bundled_controls,
)
from judgekit.engine.experiment_config import ExperimentConfig
from judgekit.engine.trial_builder import PendingTrial
from judgekit.imaging.decoding import read_image
from judgekit.records.identifiers import normalize_judge_name
from judgekit.records.trials import Trial, TrialRole
from judgekit.store.image_cache import BlindedImage


async def build_added_controls(
    config: ExperimentConfig,
    image_cache: BlindedImageCache,
    controls: ControlSet,
    failures_by_model: Mapping[str, Sequence[TrialRole]],
) -> list[AddedControl]:
    """Return one control for each earlier failure in `failures_by_model`, with the judges that must pass it."""
    judges_by_control: dict[tuple[TrialRole, int], list[str]] = defaultdict(list)
    for judge_config in config.protocol.seats:
        for role, failure_count in Counter(failures_by_model.get(normalize_judge_name(judge_config.model), ())).items():
            for number in range(2, failure_count + 2):
                judges_by_control[role, number].append(judge_config.name)
    negative_paths = _list_negative_paths(config, image_cache, controls) if judges_by_control else []

    def blind_control(role: TrialRole, number: int) -> BlindedImage:
        seed = f"{config.protocol.seed} {number}"
        if role == "known-same":
            return blind_reframed_image(image_cache, controls.reference.key, lambda: config.artwork.reference, seed)
        negative_path = negative_paths[(number - 2) % len(negative_paths)]
        return blind_reframed_image(
            image_cache, image_cache.get_file_key(negative_path), lambda: read_image(negative_path), seed
        )

    def build_control(control_key: tuple[TrialRole, int]) -> AddedControl:
        (role, number), blinded = control_key, blind_control(*control_key)
        trial = Trial("", role, f"{role} {number}", blinded.picture)
        return AddedControl(
            PendingTrial(trial, blinded.signature, config.character.location), judges_by_control[control_key]
        )

    return await map_in_threads(build_control, sorted(judges_by_control))


def _list_negative_paths(config: ExperimentConfig, image_cache: BlindedImageCache, controls: ControlSet) -> list[Path]:
    """Return shuffled images of other characters, with the run's regular unrelated control last.

    The user's controls are preferred, because a judge can reject the bundled pool on style alone.
    """
    paths = config.character.unrelated_paths or list_bundled_controls()
    paths = random.Random(f"added {config.protocol.seed}").sample(paths, len(paths))
    references = [image_cache.blind_file(path) for path in config.character.references[1:]] + [controls.reference]
    paths = [
        path for path in paths if not is_reference_duplicate(image_cache, references, image_cache.blind_file(path))
    ]
    return sorted(paths, key=lambda path: image_cache.get_file_key(path) == controls.unrelated.source_key)
