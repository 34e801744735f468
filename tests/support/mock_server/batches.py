"""Mock endpoints for the OpenAI and Anthropic batch APIs, and for OpenAI's files."""

import itertools
import json
import math
import re
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime

from aiohttp import web

from tests.support.mock_server.calls import RecordedCall, RequestRejectedError, require_condition, require_known_keys
from tests.support.mock_server.faults import build_error_body, build_fault_response

_UNFINISHED_DECISIONS = ("cancelled", "expired", "dropped", "cut_off", "hang")


@dataclass
class MockBatch:
    """A submitted batch. `results` is None after its deletion."""

    id: str
    api: str
    request_count: int
    input_file: str | None = None
    metadata: dict | None = None
    error_code: str | None = None
    results: list = field(default_factory=list)
    created_at: float = field(default_factory=time.time)
    was_polled: bool = False


class BatchEndpoints:
    """Batch routes. `decide_response` runs at creation, and may also return "expired", "cancelled" or "missing"."""

    def __init__(self, server):
        self.server = server
        self.is_paused = False  # while true, no batch ends
        self.created_batches = []
        self.files = {}  # id to (name, bytes)
        self.max_requests = {"responses": 50_000, "messages": 100_000}
        self.max_bytes = {"responses": 200e6, "messages": 256e6}
        # The steps are upload, create, list, poll, results, download and delete.
        # Each callback returns a fault name or None.
        self.get_fault_before = lambda step: None  # fails the request before the step runs
        self.get_fault_after = lambda step: None  # replaces the response after the step runs
        self.get_validation_error = lambda: None  # the code with which an OpenAI batch fails validation
        self.queue_limit = math.inf  # maximum queued OpenAI requests; simulates the token limit
        self.get_results_url = lambda batch_id: f"{server.url}/v1/messages/batches/{batch_id}/results"
        self.downloads = {}  # name to bytes, served without authentication at /downloads/NAME
        self._id_counter = itertools.count(1)

    def get_routes(self):
        routes = [
            ("POST", "/v1/files", "upload", self._upload_file),
            ("GET", "/v1/files", "list", self._list_files),
            ("GET", "/v1/files/{id}/content", "results", self._get_file_content),
            ("DELETE", "/v1/files/{id}", "delete", self._delete_file),
            ("POST", "/v1/batches", "create", self._create_openai_batch),
            ("POST", "/v1/messages/batches", "create", self._create_anthropic_batch),
            ("GET", "/v1/messages/batches/{id}/results", "results", self._get_results),
            ("GET", "/downloads/{name}", "download", self._download_file),
            ("DELETE", "/v1/messages/batches/{id}", "delete", self._delete_batch),
        ]
        for base_path in ("/v1/batches", "/v1/messages/batches"):
            routes += [
                ("GET", base_path, "list", self._list_batches),
                ("GET", base_path + "/{id}", "poll", self._poll_batch),
            ]
        return [web.route(method, path, self._inject_faults(step, handler)) for method, path, step, handler in routes]

    def _inject_faults(self, step, handler):
        async def handle_request(request):
            if not (fault := self.get_fault_before(step)):
                body = await handler(request)
                if not (fault := self.get_fault_after(step)):
                    return web.Response(body=body) if isinstance(body, bytes) else web.json_response(body)
            error = build_fault_response(fault, RecordedCall(_get_request_api(request), "", {}, b""))
            return await self.server.send_response(request, fault, *(error or (500, "")))

        return handle_request

    async def _upload_file(self, request):
        form = await request.post()
        require_condition(form.get("purpose") == "batch", "Invalid purpose")
        require_condition(form["file"].filename.endswith(".jsonl"), "A batch file must be .jsonl")
        with form["file"].file as file:
            data = file.read()
        require_condition(len(data) <= self.max_bytes["responses"], "The file is too large", 413)
        self.files[file_id := f"file-{next(self._id_counter)}"] = form["file"].filename, data
        return self._describe_file(file_id)

    def _describe_file(self, file_id):
        filename, data = self.files[file_id]
        return {"id": file_id, "object": "file", "filename": filename, "bytes": len(data), "purpose": "batch"}

    def _require_file(self, file_id):
        require_condition(file_id in self.files, "No such file", 404)
        return file_id

    async def _list_files(self, request):
        return _build_page([self._describe_file(file_id) for file_id in self.files], request)

    async def _get_file_content(self, request):
        return self.files[self._require_file(request.match_info["id"])][1]

    async def _delete_file(self, request):
        del self.files[self._require_file(request.match_info["id"])]
        return {"id": request.match_info["id"], "deleted": True}

    async def _create_openai_batch(self, request):
        payload = await request.json()
        require_known_keys(payload, "input_file_id endpoint completion_window metadata")
        require_condition(
            payload["completion_window"] == "24h" and payload["endpoint"] == "/v1/responses", "Invalid batch"
        )
        lines = [json.loads(line) for line in self.files[self._require_file(payload["input_file_id"])][1].splitlines()]
        require_condition(
            all((line["method"], line["url"]) == ("POST", payload["endpoint"]) for line in lines), "Invalid line"
        )
        batch = self._create_batch("responses", [(line["custom_id"], line["body"]) for line in lines], request)
        batch.input_file, batch.metadata = payload["input_file_id"], payload.get("metadata")
        for kind, is_success in (("output", True), ("error", False)):
            results = [
                result
                for result in batch.results
                if ((result["response"] or {}).get("status_code") == 200) == is_success
            ]
            if results:
                self.files[f"file-{kind}-{batch.id}"] = f"{kind}.jsonl", _encode_json_lines(results)
        return self._describe_batch(batch)

    async def _create_anthropic_batch(self, request):
        body = await request.read()
        require_condition(len(body) <= self.max_bytes["messages"], "The batch is too large", 413)
        require_known_keys(payload := json.loads(body), "requests")
        return self._describe_batch(
            self._create_batch(
                "messages", [(entry["custom_id"], entry["params"]) for entry in payload["requests"]], request
            )
        )

    def _create_batch(self, api, items, request):
        custom_ids = [custom_id for custom_id, _ in items]
        require_condition(0 < len(custom_ids) <= self.max_requests[api], "Too many or too few requests")
        require_condition(len(set(custom_ids)) == len(custom_ids), "Each custom_id must be unique")
        require_condition(all(re.fullmatch(r"[\w-]{1,64}", custom_id) for custom_id in custom_ids), "Invalid custom_id")
        batch = MockBatch(f"batch_{next(self._id_counter)}", api, len(items))
        batch.error_code = self.get_validation_error() if api == "responses" else None
        queued_count = sum(
            other.request_count
            for other in self.created_batches
            if other.api == api and not other.error_code and not self._has_ended(other)
        )
        if api == "responses" and queued_count + batch.request_count > self.queue_limit:
            batch.error_code = "token_limit_exceeded"
        results = [] if batch.error_code else [self._build_result(api, *item, request.headers) for item in items]
        batch.results = [result for result in reversed(results) if result]
        self.created_batches.append(batch)
        return batch

    def _build_result(self, api, custom_id, params, headers):
        try:
            call, prompt = self.server.accept_call(api, json.dumps(params).encode(), headers, is_batched=True)
            decision = self.server.decide_response(call)
            status, body = self.server.build_response(call, prompt, decision)
        except RequestRejectedError as error:
            decision, status, body = None, error.status, build_error_body(api, error.status, str(error), error.code)
        if decision == "missing":
            return None
        if api == "messages":
            result = {"type": "succeeded", "message": body} if status == 200 else {"type": "errored", "error": body}
            unfinished = {"type": "canceled" if decision == "cancelled" else "expired"}
            return {"custom_id": custom_id, "result": unfinished if decision in _UNFINISHED_DECISIONS else result}
        if decision in _UNFINISHED_DECISIONS:
            code = "batch_cancelled" if decision == "cancelled" else "batch_expired"
            return {"custom_id": custom_id, "response": None, "error": {"code": code, "message": "It was not run"}}
        return {"custom_id": custom_id, "response": {"status_code": status, "body": body}, "error": None}

    def _find_batch(self, request):
        matches = [
            batch
            for batch in self.created_batches
            if batch.id == request.match_info["id"] and batch.results is not None
        ]
        require_condition(matches, "No such batch", 404)
        return matches[0]

    def _has_ended(self, batch):
        return batch.was_polled and not self.is_paused

    def _describe_batch(self, batch):
        has_ended = self._has_ended(batch)
        if batch.api == "messages":
            counts = dict.fromkeys(("processing", "succeeded", "errored", "canceled", "expired"), 0)
            return {
                **{
                    "id": batch.id,
                    "type": "message_batch",
                    "processing_status": "ended" if has_ended else "in_progress",
                },
                "created_at": datetime.fromtimestamp(batch.created_at, UTC).isoformat(),
                "request_counts": counts | {"succeeded" if has_ended else "processing": batch.request_count},
                "results_url": self.get_results_url(batch.id) if has_ended else None,
            }
        files = {kind: f"file-{kind}-{batch.id}" for kind in ("output", "error")}
        has_failed = has_ended and batch.error_code
        is_cancelled = any((result["error"] or {}).get("code") == "batch_cancelled" for result in batch.results)
        return {
            **{"id": batch.id, "object": "batch", "created_at": int(batch.created_at), "metadata": batch.metadata},
            "status": "in_progress"
            if not has_ended
            else "failed"
            if has_failed
            else "cancelled"
            if is_cancelled
            else "completed",
            "errors": {"data": [{"code": batch.error_code, "message": "The batch is invalid"}]} if has_failed else None,
            "input_file_id": batch.input_file,
            **{
                f"{kind}_file_id": file_id if has_ended and file_id in self.files else None
                for kind, file_id in files.items()
            },
        }

    async def _poll_batch(self, request):
        batch = self._find_batch(request)
        return self._record_poll(batch)

    def _record_poll(self, batch):
        """Describe `batch` and mark it as polled. The first poll always reports that it is running."""
        description, batch.was_polled = self._describe_batch(batch), True
        return description

    async def _list_batches(self, request):
        batches = [
            batch
            for batch in self.created_batches
            if batch.api == _get_request_api(request) and batch.results is not None
        ]
        return _build_page([self._record_poll(batch) for batch in batches], request)

    async def _get_results(self, request):
        require_condition(self._has_ended(batch := self._find_batch(request)), "The batch has not ended")
        return _encode_json_lines(batch.results)

    async def _download_file(self, request):
        require_condition(request.match_info["name"] in self.downloads, "No such download", 404)
        return self.downloads[request.match_info["name"]]

    def copy_results(self, destination):
        """Copy the first batch's results to the mock server `destination`, and return their URL there."""
        destination.batches.downloads["results"] = _encode_json_lines(self.created_batches[0].results)
        return f"{destination.url}/downloads/results"

    async def _delete_batch(self, request):
        require_condition(self._has_ended(batch := self._find_batch(request)), "The batch has not ended")
        batch.results = None
        return {"id": batch.id, "type": "message_batch_deleted"}


def _get_request_api(request):
    return "messages" if request.path.startswith("/v1/messages") else "responses"


def _encode_json_lines(lines):
    return "".join(json.dumps(line) + "\n" for line in lines).encode()


def _build_page(oldest_first, request):
    """Return one page of at most two items, newest first, so that clients must paginate."""
    items = oldest_first[::-1]
    if after := request.query.get("after_id" if _get_request_api(request) == "messages" else "after"):
        items = items[[item["id"] for item in items].index(after) + 1 :]
    return {"data": items[:2], "has_more": len(items) > 2, "last_id": items[:2][-1]["id"] if items else None}
