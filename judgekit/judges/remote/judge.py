"""A judge that calls a hosted service or a compatible server."""

import json
from collections.abc import AsyncIterator, Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, override

from judgekit.judges.base import BlindJudge
from judgekit.judges.batch_journal import Journal
from judgekit.judges.remote.batch import run_batches
from judgekit.judges.remote.requests import RequestBuilder
from judgekit.judges.remote.responses import ProviderResponse, build_error_reply, parse_provider_response
from judgekit.judges.replies import parse_reply_text
from judgekit.providers.connection import ProviderConnection
from judgekit.providers.errors import ProviderError, get_nested, parse_json
from judgekit.providers.prices import compute_cost
from judgekit.providers.services import VOTE_PATHS, get_api_format
from judgekit.records.judging import Reply, Seat, Usage


class RemoteJudge(BlindJudge):
    """A judge that sends one API request per vote, or submits the requests in batches."""

    def __init__(self, judge_config: Seat) -> None:
        self.judge_config = judge_config
        self.api = get_api_format(judge_config)
        self.connection = ProviderConnection(judge_config)
        self.has_passed_controls = False  # possibly in an earlier process
        self._request_builder: RequestBuilder | None = None

    @override
    def warm(self) -> None:
        self.connection.initialize_clients()
        compute_cost(self.judge_config, Usage())  # load the price list now, so that it does not delay the first reply

    @override
    async def ask(self, reference: bytes, candidate: bytes, question: str) -> Reply:
        if not self._request_builder or (self._request_builder.reference, self._request_builder.question) != (
            reference,
            question,
        ):
            self._request_builder = RequestBuilder(self.judge_config, reference, question)
        encode_request = self._request_builder.encode_request

        async def request_reply() -> Reply:
            response = await self.connection.post_json(VOTE_PATHS[self.api], encode_request(candidate))
            return self.parse_reply(parse_json(response.content) or response.text)

        try:
            return await self.connection.call_with_retries(request_reply)
        except ProviderError as error:
            # Requests differ only in their images, so if none has ever succeeded, the settings are invalid.
            if error.kind == "rejected" and not (self.has_passed_controls or self.connection.has_successful_response):
                raise self.connection.stop_requests(error) from None
            return build_error_reply(error)

    @override
    def proven(self) -> None:
        self.has_passed_controls = True

    @override
    def ask_in_batches(
        self, reference: bytes, question: str, candidates: Mapping[str, Callable[[], bytes]], journal: Journal
    ) -> AsyncIterator[tuple[str, Reply]]:
        request_builder = RequestBuilder(self.judge_config, reference, question)
        parse_reply = partial(self.parse_reply, use_batch=True)
        return run_batches(self.judge_config, self.connection, request_builder, parse_reply, candidates, journal)

    @override
    async def close(self) -> None:
        await self.connection.close()

    def parse_reply(self, body: Any, *, use_batch: bool = False) -> Reply:
        """Parse a response body into a reply with its cost. Raises ProviderError for an unbilled failure."""
        response = parse_provider_response(self.api, body)
        has_usage = response.usage != Usage()
        if response.finish_reason == "failed" and not has_usage:
            raise self.connection.build_error(
                body if get_nested(body, "error") else get_nested(body, "choices", 0) or body
            )
        reply = self._parse_answer(response, body)
        cost_usd = compute_cost(self.judge_config, response.usage, use_batch=use_batch) if has_usage else None
        if self.judge_config.kind == "openrouter" and response.charged_usd and not self.judge_config.price:
            cost_usd = response.charged_usd  # the price depends on the upstream provider
        redact_key = self.connection.redact_api_key
        return replace(
            reply,
            reason=self.connection.sanitize_message(reply.reason),
            raw=redact_key(json.dumps(body, ensure_ascii=False)),
            model=redact_key(str(get_nested(body, "model") or "")),
            usage=response.usage,
            cost_usd=cost_usd,
        )

    def _parse_answer(self, response: ProviderResponse, body: Any) -> Reply:
        match response.finish_reason:
            case "finished":
                return parse_reply_text(response.text.strip() or response.reasoning_text)
            case "refused":
                return Reply("refused", response.text or "The provider declined to answer.")
            case "truncated" if response.reasoning_text and not response.text.strip():
                return Reply(
                    "unreadable",
                    "The model thought until it ran out of room. Choose one that does not think, such as an "
                    "instruct model, or raise this judge's max_tokens.",
                )
            case "truncated":
                return Reply(
                    "unreadable", "The reply was cut short; raise this judge's max_tokens, or lower its effort."
                )
            case "failed":
                error_body = body if get_nested(body, "error") else get_nested(body, "choices", 0)
                if not get_nested(error_body, "error"):
                    return Reply("unreadable", "The provider did not finish its reply.")
                error = self.connection.build_error(error_body)
                return Reply("refused" if error.kind == "blocked" else "unreadable", str(error))
