"""An image generator that runs the user's workflow on a ComfyUI server."""

import asyncio
import hashlib
import uuid
from typing import Any

from judgekit.imaging.transforms import decode_image, get_size
from judgekit.providers.comfyui_workflow import read_workflow
from judgekit.providers.connection import ProviderConnection
from judgekit.providers.errors import GenerationError, ProviderError, get_nested
from judgekit.providers.image_padding import compute_default_padding, compute_square_padding
from judgekit.providers.retries import iter_poll_intervals
from judgekit.records.judging import GeneratorConfig

_MAX_POLL_INTERVAL_SECONDS = 2.0


class ComfyUIGenerator:
    """An `ImageGenerator` that uploads the inputs, queues the workflow and polls for its output."""

    def __init__(self, settings: GeneratorConfig) -> None:
        self._workflow = read_workflow(settings)
        self._connection = ProviderConnection(settings)

    async def edit_image(self, image_png: bytes, prompt: str, mask_png: bytes | None, seed: int) -> bytes:
        """Run the workflow and return the edited PNG. See `ImageGenerator.edit_image`."""
        pixels = await asyncio.to_thread(decode_image, image_png)
        padding = (compute_square_padding if self._workflow.has_crop_node else compute_default_padding)(
            get_size(pixels)
        )
        try:
            values_by_role = {
                "prompt": prompt,
                "image": await self._upload_image(await asyncio.to_thread(padding.pad_image, pixels)),
            }
            if self._workflow.inputs_by_role["mask"]:
                values_by_role["mask"] = await self._upload_image(await asyncio.to_thread(padding.pad_mask, mask_png))
            view_query = self._locate_result_image(
                await self._wait_for_job(await self._queue_job(values_by_role, seed))
            )
            response = await self._connection.call_with_retries(
                lambda: self._connection.send_request("get", "/view", params=view_query)
            )
        except ProviderError as error:
            raise self._build_generation_error(
                f"ComfyUI did not take the job: {error} {_format_node_errors(error.body)}"
            ) from None
        return await asyncio.to_thread(padding.restore_image, response.content)

    async def close(self) -> None:
        """Close the connection."""
        await self._connection.close()

    async def _fetch_json(self, method: str, path: str, **request: Any) -> dict[str, Any]:
        return await self._connection.call_with_retries(lambda: self._connection.fetch_json(method, path, **request))

    async def _upload_image(self, png: bytes) -> str:
        """Upload `png` and return its path on the server."""
        files = {"image": (f"judgekit-{hashlib.sha256(png).hexdigest()[:16]}.png", png, "image/png")}
        upload = await self._connection.call_with_retries(
            lambda: self._connection.upload_files("/upload/image", {"type": "input"}, files)
        )
        return "/".join(filter(None, (upload.get("subfolder"), upload.get("name"))))

    async def _queue_job(self, values_by_role: dict[str, str], seed: int) -> str:
        """Queue the workflow and return the job id."""
        tag = uuid.uuid4().hex[:8]
        # Without a client_id, ComfyUI can omit cached outputs from the history.
        payload = {"prompt": self._workflow.build_graph(values_by_role, seed, tag), "client_id": f"judgekit-{tag}"}
        response = await self._fetch_json("post", "/prompt", json=payload)
        # ComfyUI returns 200 and runs the valid outputs if there are any, even if the result node is invalid.
        result_node_id, errors = self._workflow.result_node_id, _get_node_errors(response).values()
        if any(
            result_node_id is None or result_node_id in (get_nested(error, "dependent_outputs") or [result_node_id])
            for error in errors
        ):
            raise self._build_generation_error(f"ComfyUI cannot run the workflow: {_format_node_errors(response)}")
        return str(response.get("prompt_id"))

    async def _wait_for_job(self, job_id: str) -> Any:
        """Poll until the job ends, and return its history record."""
        poll_intervals = iter_poll_intervals(_MAX_POLL_INTERVAL_SECONDS)
        while True:
            await asyncio.sleep(next(poll_intervals))
            # The history omits both running and lost jobs. Read the queue first, so that a job that ends between
            # the two requests is not reported as lost.
            queue = await self._fetch_json("get", "/queue")
            if record := (await self._fetch_json("get", f"/history/{job_id}")).get(job_id):
                return record
            if job_id not in (
                get_nested(item, 1) for item in (*queue.get("queue_running", ()), *queue.get("queue_pending", ()))
            ):
                raise GenerationError("ComfyUI lost the job; it was restarted, or its queue was cleared")

    def _locate_result_image(self, record: Any) -> dict[str, str]:
        """Return the /view query parameters of the result image in the history `record`."""
        if get_nested(record, "status", "status_str") != "success":
            causes = [
                get_nested(message, 1, "exception_message")
                for message in get_nested(record, "status", "messages") or ()
            ]
            raise self._build_generation_error(
                f"the ComfyUI job failed: {next(filter(None, causes), 'it was interrupted')}"
            )
        result_node_id, outputs = self._workflow.result_node_id, get_nested(record, "outputs") or {}
        first_images = [
            get_nested(output, "images", 0) for node_id, output in outputs.items() if result_node_id in (None, node_id)
        ]
        saved_images = [
            image for image in first_images if image and (result_node_id or get_nested(image, "type") == "output")
        ]
        if not saved_images:
            raise GenerationError("the workflow saved no picture; end it with a Save Image node")
        if len(saved_images) > 1:
            raise GenerationError("the workflow saved several pictures; title the right node 'judgekit result'")
        return {name: saved_images[0].get(name, "") for name in ("filename", "subfolder", "type")}

    def _build_generation_error(self, reason: str) -> GenerationError:
        return GenerationError(self._connection.sanitize_message(reason))


def _get_node_errors(body: Any) -> dict[str, Any]:
    errors = get_nested(body, "node_errors")
    return errors if isinstance(errors, dict) else {}


def _format_node_errors(body: Any) -> str:
    return "; ".join(
        f"node {node_id} ({get_nested(details, 'class_type')}): "
        f"{get_nested(error, 'message')}: {get_nested(error, 'details')}"
        for node_id, details in _get_node_errors(body).items()
        for error in get_nested(details, "errors") or ()
    )
