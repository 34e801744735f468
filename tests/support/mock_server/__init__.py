"""A validating mock server for OpenAI, Anthropic, Gemini, OpenRouter, Ollama, compatible servers and ComfyUI."""

from tests.support.mock_server.calls import RecordedCall, judge_by_colors
from tests.support.mock_server.faults import PERMANENT_FAULTS, REFUSAL_FAULTS, TRANSIENT_FAULTS, UNREADABLE_FAULTS
from tests.support.mock_server.server import MockServer

__all__ = [
    "PERMANENT_FAULTS",
    "REFUSAL_FAULTS",
    "TRANSIENT_FAULTS",
    "UNREADABLE_FAULTS",
    "MockServer",
    "RecordedCall",
    "judge_by_colors",
]
