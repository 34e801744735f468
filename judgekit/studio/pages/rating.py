"""Rating in the studio: the hand-over page, which replaces results while people rate, and the rating app's mount."""

from collections.abc import Callable
from urllib.parse import quote

from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.routing import Mount
from starlette.types import ASGIApp, Receive, Scope, Send

from judgekit.api import rating
from judgekit.records.errors import make_input_error
from judgekit.studio.request_context import RequestContext, RequestHandler, RouteTable
from judgekit.studio.state import StudioState

routes = RouteTable()


@routes.post("/rate")
def handle_start_rating(request: RequestContext) -> Response:
    """Validate the rater's name, start their turn and return the URL of the rating app."""
    name, run_id = request.get_text("name").strip(), request.get_text("run")
    if not name.strip(".") or "/" in name:
        raise make_input_error("Type your name, without a slash.")
    request.studio.handovers[run_id].start_turn(name)
    return request.build_success_response(request.build_url(f"rate/{quote(run_id, '')}/{quote(name, '')}/"))


def withhold_from_raters(page: str, *, only_started: bool = False) -> Callable[[RequestHandler], RequestHandler]:
    """Return a decorator that renders the hand-over page instead of `page` while a person has trials left.

    The run is that of the `run` field, or else the latest. With `only_started`, a person who has not begun is ignored.
    The hand-over page links to `page` with the `early` field, which reveals the results until the next turn.
    """

    def decorate_handler(handler: RequestHandler) -> RequestHandler:
        def handle_request(request: RequestContext) -> Response:
            if not (request.project_view.size and (run_id := request.find_run_id())):
                return handler(request)
            store_directory, handover = request.studio.store_directory, request.studio.handovers[run_id]
            handover.close_rating_pages()
            handover.is_revealed |= request.get_text("early") == str(handover.turn_number)
            pending_raters = [] if handover.is_revealed else rating.list_pending_raters(run_id, runs=store_directory)
            if any(rater.has_started or not only_started for rater in pending_raters):
                return request.render_character_page(
                    "rating_prompt",
                    run=run_id,
                    pending_raters=pending_raters,
                    reveal_url=request.build_url(page, run=run_id, early=handover.turn_number),
                )
            rating.record_results_shown(run_id, runs=store_directory)
            return handler(request)

        return handle_request

    return decorate_handler


def build_results_url(request: Request) -> str:
    """Return the URL of the run's results, relative to its rating page."""
    return f"../../../results?run={quote(request.path_params['run'], '')}"


def mount_rating_app(rating_app: ASGIApp, studio: StudioState) -> Mount:
    """Return the route of `rating_app`. A closed rating page redirects to the results, and accepts no answer."""

    async def handle_request(scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope)
        handover = studio.handovers[request.path_params["run"]]
        app = rating_app
        if not handover.is_open_by_rater.setdefault(request.path_params["name"], True):
            app = (
                RedirectResponse(build_results_url(request), 303)
                if scope["path"].endswith("/")
                else PlainTextResponse("This turn has ended, and its answers are saved. Reload the page to go on.", 410)
            )
        await app(scope, receive, send)

    return Mount("/c/{key}/rate/{run}/{name}", handle_request)
