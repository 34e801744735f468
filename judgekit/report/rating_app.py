"""The rating page as a web app. It is stateless, so every tab and every restart sees the same answers."""

import logging
import sqlite3
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import AbstractContextManager, asynccontextmanager, nullcontext
from functools import partial
from typing import Protocol

import msgspec
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, PlainTextResponse, Response
from starlette.routing import Route

from judgekit.records.errors import InputError
from judgekit.report.debouncer import Debouncer
from judgekit.report.loopback_server import serve_app, stop_server
from judgekit.report.rating import Rating, RatingForm, render_rating_page

logger = logging.getLogger(__name__)

PUBLISH_DELAY_SECONDS = 3.0  # longer than a first impression, so that reports are not rewritten after every pair


class RatingBackend(Protocol):
    """Storage for one rater's answers."""

    def get_form(self) -> RatingForm:
        """Return the form with the current answers."""

    def record_familiarity(self, knew_character: bool, /) -> None:
        """Store whether the rater already knew the character."""

    def record_answer(self, trial_id: str, rating: Rating | None, /) -> None:
        """Store `rating` for `trial_id`, or remove the stored one if `rating` is None."""

    def finish_rating(self) -> object:
        """Submit the stored answers."""


type ReturnUrl = str | Callable[[Request], str]
type _Handler = Callable[[Request, bytes, RatingBackend], Response]


class _FamiliarityUpdate(msgspec.Struct):
    knew: bool


class _AnswerUpdate(msgspec.Struct):
    id: str
    was: Rating | None  # the rating that the tab last saw; a mismatch with the stored one is a conflict (409)
    rating: Rating | None


def create_rating_app[Backend: RatingBackend](
    open_backend: Callable[[Mapping[str, str]], AbstractContextManager[Backend]],
    return_url: ReturnUrl | None,
    publish_results: Callable[[Backend], object] | None = None,
) -> Starlette:
    """Return the rating app. `open_backend` is called with the path parameters of each request.

    Finishing redirects to `return_url`, or stops the server if `return_url` is None. Since a rater may leave without
    finishing, `publish_results` is called after the last answer, `PUBLISH_DELAY_SECONDS` after any other change, and
    at shutdown if a change is unpublished.
    """
    backend_lock, debouncer = threading.RLock(), Debouncer(PUBLISH_DELAY_SECONDS)

    def publish_changes(path_parameters: Mapping[str, str]) -> None:
        assert publish_results
        try:
            with backend_lock, open_backend(path_parameters) as backend:
                publish_results(backend)
        except (InputError, OSError, sqlite3.OperationalError) as error:  # the answer is stored; finishing retries
            logger.warning("The reports could not be updated: %s", error)

    def with_publishing(handler: _Handler) -> _Handler:
        def handle_change(request: Request, body: bytes, backend: RatingBackend) -> Response:
            response = handler(request, body, backend)
            if publish_results and response.status_code == 200:
                form, key = backend.get_form(), tuple(request.path_params.items())
                if len(form.answers) == len(form.candidates):
                    debouncer.cancel(key)
                    publish_changes(request.path_params)
                else:
                    debouncer.schedule(key, partial(publish_changes, request.path_params))
            return response

        return handle_change

    @asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[None]:
        yield
        await run_in_threadpool(debouncer.flush)

    def create_endpoint(handler: _Handler) -> Callable[[Request], Awaitable[Response]]:
        def handle_request(request: Request, body: bytes) -> Response:
            try:
                with backend_lock, open_backend(request.path_params) as backend:
                    return handler(request, body, backend)
            except (InputError, msgspec.DecodeError) as error:
                return PlainTextResponse(str(error), 400)

        async def endpoint(request: Request) -> Response:
            return await run_in_threadpool(handle_request, request, await request.body())

        return endpoint

    def handle_finish(request: Request, _: bytes, backend: RatingBackend) -> Response:
        if return_url is None:
            stop_server(request)
        else:
            backend.finish_rating()
        return JSONResponse({"next": return_url(request) if callable(return_url) else return_url})

    post_handlers = {
        "/knew": with_publishing(_handle_familiarity),
        "/answer": with_publishing(_handle_answer),
        "/finish": handle_finish,
    }
    routes = [Route(path, create_endpoint(handler), methods=["POST"]) for path, handler in post_handlers.items()]
    routes += [Route("/", create_endpoint(_serve_page)), Route("/{trial_id}", create_endpoint(_serve_image))]
    return Starlette(routes=routes, lifespan=lifespan, max_body_size=4096)


def serve_rating[Backend: RatingBackend](
    backend: Backend,
    on_ready: Callable[[str], None],
    port: int = 0,
    publish_results: Callable[[Backend], object] | None = None,
) -> None:
    """Serve the rating page until the rater stops. `publish_results` is passed to `create_rating_app`.

    The caller must then call `backend.finish_rating`, also after Ctrl-C.
    """
    serve_app(create_rating_app(lambda _: nullcontext(backend), None, publish_results), on_ready, port)


def _serve_page(_: Request, __: bytes, backend: RatingBackend) -> Response:
    return HTMLResponse(render_rating_page(backend.get_form(), is_served=True))


def _serve_image(request: Request, _: bytes, backend: RatingBackend) -> Response:
    load_image = backend.get_form().candidates.get(request.path_params["trial_id"])
    return Response(load_image(), media_type="image/jpeg") if load_image else Response(status_code=404)


def _handle_familiarity(_: Request, body: bytes, backend: RatingBackend) -> Response:
    backend.record_familiarity(msgspec.json.decode(body, type=_FamiliarityUpdate).knew)
    return JSONResponse(backend.get_form().serialize_progress())


def _handle_answer(_: Request, body: bytes, backend: RatingBackend) -> Response:
    update, form = msgspec.json.decode(body, type=_AnswerUpdate), backend.get_form()
    if update.id not in form.candidates:
        return PlainTextResponse("There is no such picture.", 400)
    if form.answers.get(update.id) != update.was:
        return JSONResponse(form.serialize_progress(), 409)
    backend.record_answer(update.id, update.rating)
    return JSONResponse(backend.get_form().serialize_progress())
