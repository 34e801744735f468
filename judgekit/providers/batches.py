"""One interface to the OpenAI and Anthropic batch APIs. Requests and uploads carry their job's tag for recovery."""

import json
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass, field
from typing import IO, TYPE_CHECKING, Any, override

from judgekit.providers.connection import ProviderConnection, RawResponse, SdkOperation
from judgekit.providers.errors import ProviderError, get_nested, parse_json
from judgekit.records.judging import SeatStopped

if TYPE_CHECKING:
    from anthropic import AsyncAnthropic
    from openai import AsyncOpenAI

CANCELLED = object()  # the result of a cancelled request; other results are a response body or a ProviderError
_PAGE_SIZE = 100


@dataclass
class BatchJob:
    """The state of one batch that must survive a restart. The field names are the journal's storage format."""

    tag: str
    keys: list[str]  # request keys, in batch order
    newest_before: list[Any] = field(default_factory=list)  # id and creation time of the account's previous batch
    batch: str | None = None  # the provider's batch id, once its creation is confirmed
    handed_over: bool = False  # whether all replies were delivered, so that the batch can be deleted

    def get_custom_id(self, index: int) -> str:
        """Return the `custom_id` of the request at `index`."""
        return f"{self.tag}-{index}"


class BatchPendingError(Exception):
    """A batch that may belong to the job is still running, and cannot be identified until it ends."""


class BatchResultsUnavailableError(SeatStopped):
    """A submitted batch's results cannot be read, so the batch must be neither deleted nor submitted again."""

    def __init__(self, batch_id: str, cause: str) -> None:
        super().__init__(
            f"The results of batch {batch_id} could not be read: {cause}. The batch was not deleted or submitted "
            "again. Run again with the API key that submitted it. If its results have expired, run with --fresh, "
            "which pays for new votes."
        )


class BatchApi[Client](ABC):
    """A provider's batch API, called through its SDK's `Client`."""

    cursor_parameter: str  # the pagination parameter
    max_requests: int
    max_bytes: int  # of the JSON Lines file that `create_batch` takes

    def __init__(self, connection: ProviderConnection) -> None:
        self.connection = connection

    @abstractmethod
    def build_entry(self, custom_id: str, request: dict[str, Any]) -> dict[str, Any]:
        """Return the batch entry for one request."""

    @abstractmethod
    async def create_batch(
        self, job: BatchJob, file: IO[bytes], recover_result: Callable[[], Awaitable[str | None]]
    ) -> str:
        """Submit the entries in the JSON Lines `file` and return the batch id.

        `recover_result` runs before each retry, and returns the batch id if the failed attempt created the batch.
        """

    @abstractmethod
    async def find_batch(self, job: BatchJob) -> str | None:
        """Return the id of a batch whose creation was never confirmed, if it exists."""

    @abstractmethod
    async def fetch_results(self, job: BatchJob) -> dict[str, Any] | None:
        """Return the results by custom id, or None while the batch runs. May raise BatchResultsUnavailableError."""

    @abstractmethod
    async def delete_batch(self, job: BatchJob) -> None:
        """Delete the job's uploads and results at the provider."""

    @abstractmethod
    def _request_batch_page(self, client: Client, query: dict[str, Any]) -> Awaitable[RawResponse]: ...

    @abstractmethod
    def _request_batch(self, client: Client, batch_id: str) -> Awaitable[RawResponse]: ...

    async def fetch_latest_batch(self) -> list[Any]:
        """Return the id and creation time of the account's latest batch, by the provider's clock."""
        async for batch in self._iter_page_items(self._request_batch_page):
            return [batch["id"], batch["created_at"]]
        return []

    async def _iter_newer_batches(self, job: BatchJob) -> AsyncIterator[dict[str, Any]]:
        async for batch in self._iter_page_items(self._request_batch_page):
            if job.newest_before and (
                batch["id"] == job.newest_before[0] or batch["created_at"] < job.newest_before[1]
            ):
                return
            yield batch

    async def _iter_page_items(
        self, request_page: Callable[[Client, dict[str, Any]], Awaitable[RawResponse]]
    ) -> AsyncIterator[dict[str, Any]]:
        """Yield the items of all pages. The SDKs' own pagination would bypass the retry layer."""
        query: dict[str, Any] = {"limit": _PAGE_SIZE}
        while True:
            page = await self.connection.call_with_retries(
                lambda: self._fetch_json(lambda client: request_page(client, query))
            )
            for item in page["data"]:
                yield item
            if not page.get("has_more"):
                return
            query[self.cursor_parameter] = page["data"][-1]["id"]

    async def _fetch_json(self, operation: SdkOperation[Client]) -> dict[str, Any]:
        return self.connection.parse_json_object(await self.connection.send_with_sdk(operation))

    async def _call_ignoring_not_found[T](self, operation: Callable[[], Awaitable[T]]) -> T | None:
        """Run `operation` with retries, and return None if the resource is not found."""

        async def call_or_return_none() -> T | None:
            try:
                return await operation()
            except ProviderError as error:
                if error.kind != "not-found":
                    raise
                return None

        return await self.connection.call_with_retries(call_or_return_none)

    async def _fetch_optional_json(self, operation: SdkOperation[Client]) -> dict[str, Any] | None:
        return await self._call_ignoring_not_found(lambda: self._fetch_json(operation))

    async def _get_batch(self, job: BatchJob) -> dict[str, Any]:
        batch = await self._fetch_optional_json(lambda client: self._request_batch(client, str(job.batch)))
        if batch is None:
            raise BatchResultsUnavailableError(str(job.batch), "the provider did not find the batch")
        return batch

    async def _download_json_lines(self, batch_id: str, download: SdkOperation[Client]) -> list[dict[str, Any]]:
        async def fetch_lines() -> list[dict[str, Any]]:
            response = await self.connection.send_with_sdk(download, follow_redirects=True)
            lines = [parse_json(line) for line in response.content.splitlines() if line]
            if not all(get_nested(line, "custom_id") for line in lines):
                raise ProviderError("busy", "the batch's results arrived damaged")
            return lines

        lines = await self._call_ignoring_not_found(fetch_lines)
        if lines is None:
            raise BatchResultsUnavailableError(batch_id, "the provider did not find the results file")
        return lines


class OpenAIBatchApi(BatchApi["AsyncOpenAI"]):
    """OpenAI's Batch API, which transfers requests and results as files."""

    cursor_parameter = "after"
    max_requests, max_bytes = 50_000, 199_000_000

    @override
    def build_entry(self, custom_id: str, request: dict[str, Any]) -> dict[str, Any]:
        return {"custom_id": custom_id, "method": "POST", "url": "/v1/responses", "body": request}

    @override
    async def create_batch(
        self, job: BatchJob, file: IO[bytes], recover_result: Callable[[], Awaitable[str | None]]
    ) -> str:
        def upload_file(client: AsyncOpenAI) -> Awaitable[RawResponse]:
            file.seek(0)
            part = (_get_upload_filename(job), file, "application/jsonl")
            return client.files.with_raw_response.create(file=part, purpose="batch")

        file_id = (await self.connection.call_with_retries(lambda: self._fetch_json(upload_file)))["id"]

        async def request_creation() -> str:
            batch = await self._fetch_json(
                lambda client: client.batches.with_raw_response.create(
                    input_file_id=file_id,
                    endpoint="/v1/responses",
                    completion_window="24h",
                    metadata={"judgekit": job.tag},
                )
            )
            return str(batch["id"])

        return await self.connection.call_with_retries(request_creation, recover_result)

    @override
    async def find_batch(self, job: BatchJob) -> str | None:
        async for batch in self._iter_newer_batches(job):
            if get_nested(batch, "metadata", "judgekit") == job.tag:
                return str(batch["id"])
        return None

    @override
    async def fetch_results(self, job: BatchJob) -> dict[str, Any] | None:
        batch = await self._get_batch(job)
        if batch["status"] not in ("completed", "failed", "expired", "cancelled"):
            return None
        results: dict[str, Any] = {}
        if batch["status"] in ("failed", "cancelled"):
            error = {"type": "invalid_request_error", **(get_nested(batch, "errors", "data", 0) or {})}
            cause = CANCELLED if batch["status"] == "cancelled" else self.connection.build_error({"error": error})
            results = {job.get_custom_id(index): cause for index in range(len(job.keys))}
        for file_id in _get_result_file_ids(batch):
            for line in await self._download_file(batch["id"], file_id):
                status, body = get_nested(line, "response", "status_code"), get_nested(line, "response", "body")
                if status == 200:
                    results[line["custom_id"]] = body
                else:
                    results.setdefault(line["custom_id"], self.connection.build_error(body or line, status))
        return results

    @override
    async def delete_batch(self, job: BatchJob) -> None:
        # By filename, since an upload whose response was lost left a file whose id is unknown.
        files = self._iter_page_items(
            lambda client, query: client.files.with_raw_response.list(purpose="batch", **query)
        )
        file_ids = [file["id"] async for file in files if file["filename"] == _get_upload_filename(job)]
        if batch_id := job.batch:
            file_ids += _get_result_file_ids(
                await self._fetch_optional_json(lambda client: self._request_batch(client, batch_id)) or {}
            )
        for file_id in file_ids:
            await self._delete_file(file_id)

    @override
    def _request_batch_page(self, client: AsyncOpenAI, query: dict[str, Any]) -> Awaitable[RawResponse]:
        return client.batches.with_raw_response.list(**query)

    @override
    def _request_batch(self, client: AsyncOpenAI, batch_id: str) -> Awaitable[RawResponse]:
        return client.batches.with_raw_response.retrieve(batch_id)

    async def _download_file(self, batch_id: str, file_id: str) -> list[dict[str, Any]]:
        return await self._download_json_lines(batch_id, lambda client: client.files.with_raw_response.content(file_id))

    async def _delete_file(self, file_id: str) -> None:
        await self._fetch_optional_json(lambda client: client.files.with_raw_response.delete(file_id))


def _get_upload_filename(job: BatchJob) -> str:
    return f"{job.tag}.jsonl"


def _get_result_file_ids(batch: dict[str, Any]) -> list[str]:
    return [file_id for file_id in (batch.get("output_file_id"), batch.get("error_file_id")) if file_id]


class AnthropicBatchApi(BatchApi["AsyncAnthropic"]):
    """Anthropic's Message Batches API."""

    cursor_parameter = "after_id"
    max_requests = 100_000
    max_bytes = 50_000_000  # the API allows 256 MB, but the SDK holds several copies of the body in memory

    @override
    def build_entry(self, custom_id: str, request: dict[str, Any]) -> dict[str, Any]:
        return {"custom_id": custom_id, "params": request}

    @override
    async def create_batch(
        self, job: BatchJob, file: IO[bytes], recover_result: Callable[[], Awaitable[str | None]]
    ) -> str:
        file.seek(0)
        requests = [json.loads(line) for line in file]

        async def request_creation() -> str:
            batch = await self._fetch_json(
                lambda client: client.messages.batches.with_raw_response.create(requests=requests)
            )
            return str(batch["id"])

        return await self.connection.call_with_retries(request_creation, recover_result)

    @override
    async def find_batch(self, job: BatchJob) -> str | None:
        """Identify the batch by the custom ids in its results, since these batches have no metadata."""
        has_running_batch = False
        for batch in [batch async for batch in self._iter_newer_batches(job)]:
            if sum(batch["request_counts"].values()) != len(job.keys):
                continue
            if batch["processing_status"] != "ended":
                has_running_batch = True
            elif any(line["custom_id"].startswith(job.tag) for line in await self._download_results(batch)):
                return str(batch["id"])
        if has_running_batch:
            raise BatchPendingError
        return None

    @override
    async def fetch_results(self, job: BatchJob) -> dict[str, Any] | None:
        batch = await self._get_batch(job)
        if batch["processing_status"] != "ended":
            return None
        return {
            line["custom_id"]: self._parse_result(line.get("result")) for line in await self._download_results(batch)
        }

    @override
    async def delete_batch(self, job: BatchJob) -> None:
        if batch_id := job.batch:
            await self._fetch_optional_json(lambda client: client.messages.batches.with_raw_response.delete(batch_id))

    @override
    def _request_batch_page(self, client: AsyncAnthropic, query: dict[str, Any]) -> Awaitable[RawResponse]:
        return client.messages.batches.with_raw_response.list(**query)

    @override
    def _request_batch(self, client: AsyncAnthropic, batch_id: str) -> Awaitable[RawResponse]:
        return client.messages.batches.with_raw_response.retrieve(batch_id)

    async def _download_results(self, batch: dict[str, Any]) -> list[dict[str, Any]]:
        batch_id = batch["id"]
        if not batch.get("results_url"):
            raise BatchResultsUnavailableError(batch_id, "the batch has no results_url")

        async def download_results(client: AsyncAnthropic) -> RawResponse:
            import anthropic

            try:
                return await client.messages.batches.with_raw_response.results(batch_id)
            except anthropic.APIError:
                raise
            except anthropic.AnthropicError, ValueError, AttributeError:
                # `results` retrieves the batch again for its results_url, and does not validate that response.
                raise ProviderError("busy", "the batch's description is malformed") from None

        return await self._download_json_lines(batch_id, download_results)

    def _parse_result(self, result: Any) -> Any:
        match get_nested(result, "type"):
            case "succeeded":
                return get_nested(result, "message")
            case "canceled":
                return CANCELLED
            case _:
                return self.connection.build_error(get_nested(result, "error") or json.dumps(result))
