"""A judge that uses Ollama's native API, which reports a model's capabilities."""

from typing import override

from judgekit.judges.remote.judge import RemoteJudge
from judgekit.providers.errors import ProviderError, get_nested

_MIN_CONTEXT_TOKENS = 4096
_SINGLE_IMAGE_ARCHITECTURE = "mllama"


class OllamaJudge(RemoteJudge):
    """A remote judge that verifies the model's vision support before the first vote."""

    @override
    async def prepare(self) -> None:
        """Raise SeatStopped unless the model accepts two images. Some Ollama versions silently ignore images."""
        connection = self.connection
        try:
            model_details = await connection.call_with_retries(
                lambda: connection.fetch_json("post", "/api/show", json={"model": self.judge_config.model_id})
            )
        except ProviderError as error:
            raise connection.stop_requests(error) from None
        architecture = get_nested(model_details, "model_info", "general.architecture")
        context_tokens = get_nested(model_details, "model_info", f"{architecture}.context_length")
        if "capabilities" in model_details and "vision" not in str(model_details["capabilities"]):
            raise connection.stop_requests(
                ProviderError("no-vision", "Ollama does not list vision among its capabilities.")
            )
        if architecture == _SINGLE_IMAGE_ARCHITECTURE:
            raise connection.stop_requests(ProviderError("no-vision", "It takes one picture at a time."))
        if isinstance(context_tokens, int) and context_tokens < _MIN_CONTEXT_TOKENS:
            raise connection.stop_requests(
                ProviderError("no-vision", f"Its context holds only {context_tokens} tokens.")
            )
        connection.reset_throttle()
