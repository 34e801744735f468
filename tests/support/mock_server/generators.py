"""Mock endpoints for OpenAI's image edits and for ComfyUI."""

import base64
import io
import json
import re
import uuid

from aiohttp import web
from PIL import Image, ImageOps, PngImagePlugin

from tests.support.mock_server.calls import RecordedCall, require_condition, require_known_keys
from tests.support.mock_server.faults import build_fault_response

_QUALITY_LEVELS = ("low", "medium", "high", "xhigh", "max", "auto")


class GeneratorEndpoints:
    """Image generation routes. `MockServer.edit_image` supplies the results."""

    def __init__(self, server):
        self.server = server
        self.uploads, self.outputs, self.history, self.polled_job_ids = {}, {}, {}, set()

    def get_routes(self):
        return [
            web.post("/v1/images/edits", self._edit_image),
            web.post("/upload/image", self._upload_image),
            web.post("/prompt", self._queue_job),
            web.get("/history/{id}", self._get_history),
            web.get("/queue", self._get_queue),
            web.get("/view", self._get_output_image),
        ]

    async def _generate_image(self, call, request):
        self.server.record_call(call, request.headers)
        await self.server.simulate_latency()
        if self.server.edit_image:
            return self.server.edit_image(call)
        return _encode_png(ImageOps.invert(_open_image(call.images[0]).convert("RGB")))

    async def _edit_image(self, request):
        require_condition(request.content_type == "multipart/form-data", "The body must be a form")
        form = await request.post()
        require_known_keys(
            form, "model prompt image image[] mask size quality n output_format background moderation store"
        )
        require_condition(form.get("model") in self.server.models, "The model does not exist", 404, "model_not_found")
        require_condition(form.get("prompt"), "A prompt is required")
        require_condition(form.get("quality", "auto") in _QUALITY_LEVELS, "Invalid quality")
        images = [_read_image_part(part) for part in (*form.getall("image", ()), *form.getall("image[]", ()))]
        require_condition(1 <= len(images) <= 16 and all(len(image) < 50e6 for image in images), "Invalid images")
        mask = _read_image_part(form["mask"]) if "mask" in form else None
        if mask:
            require_condition(
                len(mask) < 4e6 and _open_image(mask).format == "PNG" and _open_image(mask).mode in ("RGBA", "LA"),
                "Bad mask",
            )
            require_condition(_open_image(mask).size == _open_image(images[0]).size, "The mask must match the image")
        size = _parse_size(form.get("size", "auto"))
        fields = {name: value for name, value in form.items() if isinstance(value, str)}
        body = b"\n".join([json.dumps(fields).encode(), *images, mask or b""])
        call = RecordedCall("edits", form["model"], {}, body, images, form["prompt"], mask=mask, fields=fields)
        result = await self._generate_image(call, request)
        if isinstance(result, str):
            return await self.server.send_response(
                request, result, *(build_fault_response(result, call) or (200, {"data": []}))
            )
        encoded_image = base64.b64encode(_encode_png(_open_image(result).resize(size))).decode()
        return web.json_response({"created": 1, "data": [{"b64_json": encoded_image}]})

    async def _upload_image(self, request):
        part = (await request.post())["image"]
        name = part.filename if part.filename not in self.uploads else f"({len(self.uploads)}) {part.filename}"
        self.uploads[name] = _read_image_part(part)
        return web.json_response({"name": name, "subfolder": "", "type": "input"})

    async def _queue_job(self, request):
        payload = json.loads(body := await request.read())
        graph = payload["prompt"]

        def get_input_values(class_type, name):
            return [node["inputs"][name] for node in graph.values() if node["class_type"] == class_type]

        saver_ids = [name for name, node in graph.items() if node["class_type"] == "SaveImage"]
        errors = {
            name: {
                "errors": [{"message": "Bad value", "details": details}],
                "dependent_outputs": [
                    saver_id for saver_id in saver_ids if name in _collect_dependencies(graph, saver_id)
                ],
                "class_type": node["class_type"],
            }
            for name, node in graph.items()
            if (details := self._validate_node(node))
            and any(name in _collect_dependencies(graph, saver_id) for saver_id in saver_ids)
        }
        valid_saver_ids = [
            saver_id for saver_id in saver_ids if not errors.keys() & _collect_dependencies(graph, saver_id)
        ]
        if not valid_saver_ids:
            error = {"type": "prompt_outputs_failed_validation", "message": "Prompt outputs failed validation"}
            return web.json_response({"error": error, "node_errors": errors}, status=400)
        images, masks = (
            [self.uploads[name] for name in get_input_values(class_type, "image") if name in self.uploads]
            for class_type in ("LoadImage", "LoadImageMask")
        )
        if any(node["class_type"] == "FluxKontextImageScale" for node in graph.values()):
            images = [_crop_to_kontext_size(image) for image in images]
        text = "\n".join(get_input_values("CLIPTextEncode", "text"))
        call = RecordedCall("comfyui", "comfyui", {}, body, images, text, mask=next(iter(masks), None), fields=graph)
        result, job_id = await self._generate_image(call, request), uuid.uuid4().hex
        if isinstance(result, bytes):
            outputs = {saver_id: self._save_output(graph, saver_id, images[0], result) for saver_id in valid_saver_ids}
            is_cached = any(
                graph == earlier_call.fields for earlier_call in self.server.calls if earlier_call is not call
            )
            outputs = {} if is_cached and "client_id" not in payload else outputs
            self.history[job_id] = {"outputs": outputs, "status": {"status_str": "success", "messages": []}}
        elif result == "failed":
            messages = [["execution_error", {"exception_message": "Out of memory"}]]
            self.history[job_id] = {"outputs": {}, "status": {"status_str": "error", "messages": messages}}
        elif result != "missing":  # as after a restart, a missing job is in neither the queue nor the history
            return await self.server.send_response(request, result, *(build_fault_response(result, call) or (500, "")))
        return web.json_response({"prompt_id": job_id, "number": len(self.history), "node_errors": errors})

    def _validate_node(self, node):
        inputs = node["inputs"]
        if node["class_type"] in ("LoadImage", "LoadImageMask") and inputs["image"] not in self.uploads:
            return f"Invalid image file: {inputs['image']}"
        seed = inputs.get("seed", 0)
        return None if isinstance(seed, list) or (type(seed) is int and seed >= 0) else f"Invalid seed: {seed}"

    def _save_output(self, graph, saver_id, input_image, result):
        """Store the output of the node `saver_id`, which is the input image unless it depends on the sampler."""
        depends_on_sampler = any(
            graph[name]["class_type"] == "KSampler" for name in _collect_dependencies(graph, saver_id)
        )
        png_info = PngImagePlugin.PngInfo()
        png_info.add_text("prompt", json.dumps(graph))
        self.outputs[name := f"{uuid.uuid4().hex}.png"] = _encode_png(
            _open_image(result if depends_on_sampler else input_image), pnginfo=png_info
        )
        return {"images": [{"filename": name, "subfolder": "", "type": "output"}]}

    async def _get_history(self, request):
        job_id = request.match_info["id"]
        is_done = job_id in self.polled_job_ids and job_id in self.history
        self.polled_job_ids.add(job_id)
        return web.json_response({job_id: self.history[job_id]} if is_done else {})

    async def _get_queue(self, request):
        running = [[0, job_id] for job_id in self.history if job_id not in self.polled_job_ids]
        return web.json_response({"queue_running": running, "queue_pending": []})

    async def _get_output_image(self, request):
        require_condition(
            request.query["type"] == "output" and request.query["filename"] in self.outputs, "No such file", 404
        )
        return web.Response(body=self.outputs[request.query["filename"]], content_type="image/png")


def _collect_dependencies(graph, node_id):
    """Return `node_id` and the ids of all nodes that it depends on."""
    links = [value[0] for value in graph[node_id]["inputs"].values() if isinstance(value, list)]
    return {node_id}.union(*(_collect_dependencies(graph, link) for link in links))


def _crop_to_kontext_size(data):
    image = _open_image(data)
    shapes = [(672, 1568), (832, 1248), (1024, 1024), (1248, 832), (1568, 672)]  # 5 of its 17 sizes
    return _encode_png(
        ImageOps.fit(image, min(shapes, key=lambda shape: abs(shape[0] / shape[1] - image.width / image.height)))
    )


def _parse_size(text):
    if text == "auto":
        return 1024, 1024
    require_condition(re.fullmatch(r"\d+x\d+", text), "Invalid size")
    size = tuple(map(int, text.split("x")))
    min_dimension, max_dimension = sorted(size)
    require_condition(
        min_dimension % 16 == max_dimension % 16 == 0 and max_dimension <= min(3840, 3 * min_dimension), "Invalid size"
    )
    require_condition(655_360 <= min_dimension * max_dimension <= 8_294_400, "Invalid size")
    return size


def _read_image_part(part):
    require_condition(
        part.content_type in ("image/png", "image/jpeg", "image/webp"), f"Unsupported type {part.content_type}"
    )
    with part.file as file:
        return file.read()


def _open_image(data):
    return Image.open(io.BytesIO(data))


def _encode_png(image, **options):
    buffer = io.BytesIO()
    image.save(buffer, "PNG", compress_level=1, **options)
    return buffer.getvalue()
