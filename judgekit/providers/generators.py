"""The image generator interface, and the validation, identity, price and construction of generators."""

from pathlib import Path
from typing import Protocol

from judgekit.providers.comfyui_workflow import read_workflow
from judgekit.providers.errors import GenerationError
from judgekit.records.errors import format_suggestion, make_input_error
from judgekit.records.filesystem import read_text
from judgekit.records.judging import GeneratorConfig

__all__ = [
    "GenerationError",
    "ImageGenerator",
    "create_generator",
    "get_generator_identity",
    "get_image_price",
    "validate_generator_config",
]

_QUALITY_LEVELS = ("low", "medium", "high", "xhigh", "max", "auto")


class ImageGenerator(Protocol):
    """A model that edits an image according to a prompt."""

    async def edit_image(self, image_png: bytes, prompt: str, mask_png: bytes | None, seed: int) -> bytes:
        """Return the edited PNG, aligned with the input and of the same size. Transparent input pixels become white.

        `mask_png` is white where the image may change. Raises GenerationError if only this image failed, and
        SeatStopped if no image can be generated.
        """

    async def close(self) -> None:
        """Release the generator's connections."""


def validate_generator_config(settings: GeneratorConfig) -> None:
    """Raise InputError if the model, workflow or quality in `settings` is invalid."""
    kind, _, name = settings.model.partition("/")
    if settings.model == "comfyui":
        read_workflow(settings)
    elif kind != "openai" or not name:
        raise make_input_error(
            'must be "comfyui" or an OpenAI model such as "openai/gpt-image-2.6-flare"', key="generator.model"
        )
    elif settings.workflow:
        raise make_input_error('is only for model = "comfyui"', key="generator.workflow")
    elif settings.quality and settings.quality not in _QUALITY_LEVELS:
        raise make_input_error(
            f"'{settings.quality}' is unknown.{format_suggestion(settings.quality, _QUALITY_LEVELS)}",
            key="generator.quality",
        )


def get_generator_identity(settings: GeneratorConfig) -> tuple[object, ...]:
    """Return the settings that a cached image depends on, in addition to its input image and prompt."""
    if not settings.workflow:
        return settings.model, settings.base_url, settings.quality, ""
    workflow = read_workflow(settings)
    has_multiple_save_nodes = sum("save" in node["class_type"].lower() for node in workflow.graph.values()) > 1
    # Version 1 returned a cropped or wrong image for these workflows, so its cached images are invalid.
    version = (2,) if workflow.has_crop_node or has_multiple_save_nodes else ()
    return settings.model, settings.base_url, settings.quality, read_text(Path(settings.workflow)), *version


def create_generator(settings: GeneratorConfig) -> ImageGenerator:
    """Validate `settings` and create its generator. Raises InputError if they are invalid."""
    from judgekit.providers.comfyui import ComfyUIGenerator
    from judgekit.providers.openai_images import OpenAIImageGenerator

    validate_generator_config(settings)
    return ComfyUIGenerator(settings) if settings.model == "comfyui" else OpenAIImageGenerator(settings)


def get_image_price(settings: GeneratorConfig) -> float | None:
    """Return the price of one image in US dollars, or None if it is unknown.

    OpenAI bills by a token count that is not known in advance, so only the user can supply its price.
    """
    if settings.price_per_image is None and settings.model == "comfyui" and not settings.api_key_env:
        return 0.0
    return settings.price_per_image
