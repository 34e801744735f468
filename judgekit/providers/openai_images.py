"""An image generator that calls OpenAI's image edit API."""

import asyncio
import base64
from collections.abc import Awaitable
from typing import TYPE_CHECKING, Any

from judgekit.imaging.transforms import decode_image, get_size
from judgekit.providers.connection import ProviderConnection, RawResponse
from judgekit.providers.errors import GenerationError, ProviderError, get_nested
from judgekit.providers.image_padding import PaddingTransform, compute_openai_padding
from judgekit.records.judging import GeneratorConfig

if TYPE_CHECKING:
    from openai import AsyncOpenAI


class OpenAIImageGenerator:
    """An `ImageGenerator` for `openai/MODEL`."""

    def __init__(self, settings: GeneratorConfig) -> None:
        self._settings = settings
        self._connection = ProviderConnection(settings)

    async def edit_image(self, image_png: bytes, prompt: str, mask_png: bytes | None, seed: int) -> bytes:
        """Return the edited PNG. The API has no seed parameter, so `seed` is ignored.

        The request is a multipart form, because OpenAI stores only the edits that are sent as JSON.
        """
        padding, files = await asyncio.to_thread(_prepare_upload, image_png, mask_png)
        fields: dict[str, Any] = {
            "model": self._settings.model.partition("/")[2],
            "prompt": prompt,
            "size": "{}x{}".format(*padding.padded_size),
        }
        if self._settings.quality:
            fields["quality"] = self._settings.quality

        def request_edit(client: AsyncOpenAI) -> Awaitable[RawResponse]:
            response: Awaitable[RawResponse] = client.images.with_raw_response.edit(**fields, **files)
            return response

        async def fetch_edit() -> dict[str, Any]:
            return self._connection.parse_json_object(await self._connection.send_with_sdk(request_edit))

        try:
            body = await self._connection.call_with_retries(fetch_edit)
            generated_image = base64.b64decode(get_nested(body, "data", 0, "b64_json"))
        except ProviderError as error:
            cause = "moderation blocked it" if error.kind == "blocked" else "the edit failed"
            raise GenerationError(f"{cause}: {error}") from None
        except TypeError, ValueError:
            raise GenerationError("the reply holds no picture") from None
        return await asyncio.to_thread(padding.restore_image, generated_image)

    async def close(self) -> None:
        """Close the connection."""
        await self._connection.close()


def _prepare_upload(image_png: bytes, mask_png: bytes | None) -> tuple[PaddingTransform, dict[str, Any]]:
    pixels = decode_image(image_png)
    padding = compute_openai_padding(get_size(pixels))
    files = {"image": ("image.png", padding.pad_image(pixels), "image/png")}
    if mask_png:
        files["mask"] = ("mask.png", padding.pad_mask(mask_png), "image/png")
    return padding, files
