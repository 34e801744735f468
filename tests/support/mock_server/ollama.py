"""Mock endpoints for Ollama's native API, which silently drops an image that exceeds the context length."""

import json

from aiohttp import web

from tests.support.mock_server.calls import RecordedCall, require_condition, require_known_keys
from tests.support.mock_server.faults import build_fault_response
from tests.support.mock_server.replies import build_reply_body
from tests.support.mock_server.rules import ParsedPrompt

OLLAMA_MODELS = {  # capabilities, architecture, context length
    "qwen3-vl:8b-instruct": (["completion", "vision"], "qwen3vl", 262_144),
    "thinker": (["completion", "vision", "thinking"], "qwen3vl", 262_144),
    "llama3.2": (["completion"], "llama", 131_072),
    "llama3.2-vision": (["completion", "vision"], "mllama", 131_072),
    "moondream": (["completion", "vision"], "phi2", 2048),
}


class OllamaEndpoints:
    """The /api/show and /api/chat routes."""

    def __init__(self, server):
        self.server = server

    def get_routes(self):
        return [web.post("/api/show", self._show_model), web.post("/api/chat", self._handle_chat)]

    async def _show_model(self, request):
        capabilities, architecture, context_tokens = _get_model_details(await request.json())
        model_info = {"general.architecture": architecture, f"{architecture}.context_length": context_tokens}
        return web.json_response({"capabilities": capabilities, "model_info": model_info})

    async def _handle_chat(self, request):
        payload = json.loads(body := await request.read())
        require_known_keys(payload, "model messages format stream think truncate shift options keep_alive")
        require_condition(payload.get("stream") is False, "The mock server does not stream")
        capabilities, _, context_tokens = _get_model_details(payload)
        require_condition("thinking" in capabilities or not payload.get("think"), "The model does not support thinking")
        prompt = ParsedPrompt()
        prompt.add_schema(payload["format"])
        for message in payload["messages"]:
            prompt.add_text(message["content"])
            for image in message.get("images", ()):
                prompt.add_image("image/jpeg", image, is_anthropic=True)
        if prompt.token_count > min(payload.get("options", {}).get("num_ctx", 4096), context_tokens):
            require_condition(payload.get("truncate", True), "the input length exceeds the context length")
            del prompt.images[0]
        images = prompt.images if "vision" in capabilities else []
        call = self.server.record_call(
            RecordedCall("ollama", payload["model"], {}, body, images, "\n".join(prompt.texts)), request.headers
        )
        decision = self.server.decide_response(call)
        if "thinking" in capabilities and payload.get("think") is None:
            decision = "thought_too_long"
        await self.server.simulate_latency()
        reply = build_fault_response(decision, call) or (
            200,
            build_reply_body("ollama", call.model, decision, prompt.token_count, schema=prompt.schema),
        )
        return await self.server.send_response(request, decision, *reply)


def _get_model_details(payload):
    require_condition(payload["model"] in OLLAMA_MODELS, f"model '{payload['model']}' not found", 404)
    return OLLAMA_MODELS[payload["model"]]
