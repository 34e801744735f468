"""The providers of remote judges. Importing them loads no HTTP client or SDK."""

import os
import shutil
from collections.abc import Sequence
from typing import override

from judgekit.judges.base import BlindJudge, JudgeKind
from judgekit.judges.instructions import IMAGES_FIRST_TRANSCRIPT, INTERLEAVED_TRANSCRIPT
from judgekit.providers import prices
from judgekit.providers.api_keys import describe_api_key_error
from judgekit.providers.services import SERVICES, get_key_variable, read_variable
from judgekit.records.judging import Seat


class RemoteKind(JudgeKind):
    """The base class of the providers whose judges are called through an HTTP API."""

    settings = JudgeKind.settings | {"base_url", "api_key_env", "effort", "max_tokens", "price"}
    instruction = INTERLEAVED_TRANSCRIPT

    @override
    def missing(self, seat: Seat) -> str | None:
        return describe_api_key_error(seat)

    @override
    def identity(self, seat: Seat) -> dict[str, object]:
        options = {"base_url": seat.base_url, "effort": seat.effort, "max_tokens": seat.max_tokens}
        return {"model": seat.model, **options, "version": 1}

    @override
    def estimate(self, seat: Seat, calls: int, side: int, *, batch: bool = False) -> float | None:
        return prices.estimate_calls_cost(seat, calls, side, use_batch=batch and self.can_batch(seat)) if calls else 0.0

    @override
    def most_per_call(self, seat: Seat, side: int, question: str, *, batch: bool = False) -> float:
        return prices.estimate_max_call_cost(seat, side, question, use_batch=batch and self.can_batch(seat))

    @override
    def build(
        self, seat: Seat, references: Sequence[bytes] = (), others: Sequence[bytes] = (), panel: Sequence[Seat] = ()
    ) -> BlindJudge:
        from judgekit.judges.remote.judge import RemoteJudge

        return RemoteJudge(seat)


class HostedKind(RemoteKind):
    """The provider for a paid service that requires an API key."""

    is_paid = True

    def __init__(self, title: str, console_host: str, *examples: str, supports_batches: bool = False) -> None:
        self._service = SERVICES[examples[0].partition("/")[0]]
        self._supports_batches = supports_batches
        self.title, self.examples = title, examples
        self.terms = f"Paid by the call, and the pictures are sent to {title}."
        variable = self._service.key_variable
        self.how_to_get = f"Make an API key at {console_host}, and put it in the environment variable {variable}."

    @override
    def found(self) -> list[str]:
        return list(self.examples) if read_variable(get_key_variable(self._service)) else []

    @override
    def can_batch(self, seat: Seat) -> bool:
        return self._supports_batches and not seat.base_url


class OllamaKind(RemoteKind):
    """The provider of `ollama/MODEL` judges."""

    instruction = IMAGES_FIRST_TRANSCRIPT
    concurrency = 2  # Ollama serves one request at a time, so more would time out in its queue

    title = "Ollama"
    terms = "Free, and the pictures go only to your own Ollama. Slow without a graphics card."
    how_to_get = "Install Ollama from ollama.com, then run `ollama pull qwen3-vl:8b-instruct`."
    examples = ("ollama/qwen3-vl:8b-instruct", "ollama/gemma3:12b")

    @override
    def is_available(self) -> bool:
        return bool(shutil.which("ollama") or os.environ.get("OLLAMA_HOST"))

    @override
    def build(
        self, seat: Seat, references: Sequence[bytes] = (), others: Sequence[bytes] = (), panel: Sequence[Seat] = ()
    ) -> BlindJudge:
        from judgekit.judges.remote.ollama import OllamaJudge

        return OllamaJudge(seat)


OPENAI = HostedKind("OpenAI", "platform.openai.com", "openai/gpt-6.1-terra", supports_batches=True)
ANTHROPIC = HostedKind("Anthropic", "platform.claude.com", "anthropic/claude-sonnet-5-6", supports_batches=True)
GEMINI = HostedKind("Google Gemini", "aistudio.google.com", "gemini/gemini-3.8-flash")
OPENROUTER = HostedKind(
    "OpenRouter", "openrouter.ai", "openrouter/openai/gpt-6.1-terra", "openrouter/anthropic/claude-sonnet-5.6"
)
