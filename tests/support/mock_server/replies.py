"""Bodies of HTTP 200 responses in each API format, including replies that contain no vote."""

import json

from judgekit.judges.instructions import REPLY_SCHEMA
from tests.support.mock_server.faults import REFUSAL_FAULTS

_VOTES = {"same": ("yes", "The face and colors match."), "different": ("no", "The design is another one.")}
_VOTES["unable"] = ("unable", "I would rather not say.")
_VOTES["cannot_see"] = ("no", "I cannot see the second image.")
_PERCENT_YES_BY_DECISION = {"same": 96, "same_unsure": 62, "different_unsure": 43, "different": 2}
_TRUNCATED_DECISIONS = ("truncated", "context_exceeded", "thought_too_long")
# Chat Completions and Ollama only: the field that holds the text while `content` is empty.
_REASONING_FIELD_BY_DECISION = {
    "in_reasoning": "reasoning",
    "in_reasoning_content": "reasoning_content",
    "thought_too_long": "reasoning",
}
_REFUSAL_TEXT = "I can't help with that."


def build_reply_body(api, model, decision, input_tokens, cached_tokens=0, cache_write_tokens=0, schema=REPLY_SCHEMA):
    """Return the response body for `decision` in the format of `api`, with the specified token usage.

    A vote has exactly the properties of `schema`, or is plain text if `schema` is None.
    """
    text = _build_reply_text(decision, schema)
    build_body = {
        "responses": _build_responses_body,
        "chat": _build_chat_body,
        "messages": _build_messages_body,
        "ollama": _build_ollama_body,
    }[api]
    body = {
        "model": model,
        **build_body(decision, text, input_tokens, cached_tokens, cache_write_tokens, 40 + len(text) // 4),
    }
    if decision in _REASONING_FIELD_BY_DECISION:
        message = body["choices"][0]["message"] if api == "chat" else body["message"]
        message |= {"content": "", "thinking" if api == "ollama" else _REASONING_FIELD_BY_DECISION[decision]: text}
    return body


def _build_reply_text(decision, schema):
    if decision in (*_TRUNCATED_DECISIONS, "failed", *REFUSAL_FAULTS, *_REASONING_FIELD_BY_DECISION, "gemini_block"):
        decision = "same"  # a complete vote, so that only the finish reason invalidates it
    if isinstance(decision, int):
        percent_yes = decision
        decision = ("same" if percent_yes >= 50 else "different") + ("_unsure" if 20 < percent_yes < 80 else "")
    else:
        percent_yes = _PERCENT_YES_BY_DECISION.get(decision, 0)
    if (vote := decision.removesuffix("_unsure")) in _VOTES:
        (answer, reason), certainty = _VOTES[vote], "sure" if vote == decision else "unsure"
        if schema is None:
            return f"{answer.title()}, {certainty}, {percent_yes}%. {reason}"
        fields = {"answer": answer, "certainty": certainty, "percent_yes": percent_yes, "reason": reason}
        return json.dumps({name: fields[name] for name in schema["properties"]})
    invalid_texts = {
        "empty": "",
        "hedged": "Yes, maybe, but it is hard to tell.",
        "broken_json": '{"answer": "yes", "rea',
    }
    return invalid_texts.get(decision, decision)


def _build_responses_body(decision, text, input_tokens, cached_tokens, cache_write_tokens, output_tokens):
    part = {"type": "output_text", "text": text, "annotations": []}
    if decision == "refused":
        part = {"type": "refusal", "refusal": _REFUSAL_TEXT}
    incomplete_reason = (
        "max_output_tokens"
        if decision in _TRUNCATED_DECISIONS
        else "content_filter"
        if decision == "content_filter"
        else None
    )
    message = {"id": "msg_1", "type": "message", "role": "assistant", "status": "completed", "phase": "final_answer"}
    return {
        **{"id": "resp_1", "object": "response", "created_at": 1, "parallel_tool_calls": True},
        **{"tool_choice": "auto", "tools": []},
        "status": "failed" if decision == "failed" else "incomplete" if incomplete_reason else "completed",
        "error": {"code": "server_error", "message": "The model failed"} if decision == "failed" else None,
        "incomplete_details": incomplete_reason and {"reason": incomplete_reason},
        "output": [{"id": "rs_1", "type": "reasoning", "summary": []}, {**message, "content": [part]}],
        "usage": {
            "input_tokens": input_tokens,
            "input_tokens_details": {"cached_tokens": cached_tokens, "cache_write_tokens": cache_write_tokens},
            "output_tokens": output_tokens,
            "output_tokens_details": {"reasoning_tokens": 40},
            "total_tokens": input_tokens + output_tokens,
        },
    }


def _build_chat_body(decision, text, input_tokens, cached_tokens, cache_write_tokens, output_tokens):
    refusal = _REFUSAL_TEXT if decision == "refused" else None
    finish_reasons = {
        **dict.fromkeys(_TRUNCATED_DECISIONS, "length"),
        "content_filter": "content_filter",
        "failed": "error",
    }
    finish_reasons["gemini_block"] = "content_filter: PROHIBITED_CONTENT"
    message = {"role": "assistant", "content": None if refusal else text or None, "refusal": refusal}
    return {
        **{"id": "chatcmpl-1", "object": "chat.completion", "created": 1},
        "choices": [{"index": 0, "message": message, "finish_reason": finish_reasons.get(decision, "stop")}],
        "usage": {
            "prompt_tokens": input_tokens,
            "prompt_tokens_details": {"cached_tokens": cached_tokens, "cache_write_tokens": cache_write_tokens},
            "completion_tokens": output_tokens,
            "total_tokens": input_tokens + output_tokens,
        },
    }


def _build_ollama_body(decision, text, input_tokens, cached_tokens, cache_write_tokens, output_tokens):
    finish_fields = {"done": True, "done_reason": "length" if decision in _TRUNCATED_DECISIONS else "stop"}
    message = {"role": "assistant", "content": text}
    return {"message": message, **finish_fields, "prompt_eval_count": input_tokens, "eval_count": output_tokens}


def _build_messages_body(decision, text, input_tokens, cached_tokens, cache_write_tokens, output_tokens):
    finish_reasons = {
        **dict.fromkeys(REFUSAL_FAULTS, "refusal"),
        "truncated": "max_tokens",
        "context_exceeded": "model_context_window_exceeded",
        "failed": "schema_enforcement_failed",
    }
    thinking = {"type": "thinking", "thinking": "No. Let me look again.", "signature": "s"}
    return {
        **{"id": "msg_1", "type": "message", "role": "assistant", "stop_sequence": None},
        "content": [thinking, {"type": "text", "text": text}] if text else [thinking],
        "stop_reason": finish_reasons.get(decision, "end_turn"),
        "stop_details": {"type": "refusal", "explanation": _REFUSAL_TEXT} if decision in REFUSAL_FAULTS else None,
        "usage": {
            "input_tokens": input_tokens - cached_tokens - cache_write_tokens,
            "cache_read_input_tokens": cached_tokens,
            "cache_creation_input_tokens": cache_write_tokens,
            "output_tokens": output_tokens,
        },
    }


def format_event_stream(api, body):
    """Return a complete response `body` as server-sent events, which Inspect AI requests."""
    events = {"responses": _iter_responses_events, "chat": _iter_chat_events, "messages": _iter_messages_events}[api](
        body
    )
    if api == "chat":
        return "".join(f"data: {json.dumps(event)}\n\n" for event in events) + "data: [DONE]\n\n"
    return "".join(f"event: {kind}\ndata: {json.dumps({'type': kind, **event})}\n\n" for kind, event in events)


def _iter_responses_events(body):
    yield "response.created", {"sequence_number": 0, "response": body | {"status": "in_progress", "output": []}}
    yield "response.completed", {"sequence_number": 1, "response": body}


def _iter_chat_events(body):
    choice = {"index": 0, "delta": body["choices"][0]["message"], "finish_reason": "stop"}
    yield body | {"object": "chat.completion.chunk", "choices": [choice]}


def _iter_messages_events(body):
    yield "message_start", {"message": body | {"content": [], "stop_reason": None}}
    yield "content_block_start", {"index": 0, "content_block": {"type": "text", "text": ""}}
    yield "content_block_delta", {"index": 0, "delta": {"type": "text_delta", "text": body["content"][-1]["text"]}}
    yield "content_block_stop", {"index": 0}
    yield "message_delta", {"delta": {"stop_reason": "end_turn", "stop_sequence": None}, "usage": body["usage"]}
    yield "message_stop", {}
