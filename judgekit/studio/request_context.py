"""Request parsing, response building and routing for the studio's pages."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, get_args
from urllib.parse import urlencode

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import FormData, UploadFile
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, RedirectResponse, Response
from starlette.routing import Route

from judgekit.api import history
from judgekit.records.errors import InputError, make_input_error
from judgekit.records.ledger_entries import Ledger
from judgekit.records.results import RunSummary
from judgekit.report import display_labels
from judgekit.report.rendering import get_template_environment
from judgekit.studio.editing.project_view import read_project_view
from judgekit.studio.editing.transaction import EditTransaction, edit_project
from judgekit.studio.editing.views import EditConflictError, Project, ProjectView, UploadedFile
from judgekit.studio.errors import format_error_messages, format_project_errors
from judgekit.studio.state import StudioState

_TEMPLATES_DIRECTORY = Path(__file__).with_name("templates")
_CONTENT_SECURITY_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; style-src-attr 'unsafe-inline'; connect-src 'self'; "
    "img-src 'self' blob: data:; frame-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
)

type RequestHandler = Callable[[RequestContext], Response]


class RequestContext:
    """One HTTP request: its fields, the project that it addresses, and builders for its response.

    The fields are those of `form` if it is provided, and otherwise the query parameters.
    """

    def __init__(self, http_request: Request, form: FormData | None = None) -> None:
        self._http_request, self._fields = http_request, http_request.query_params if form is None else form
        self.studio: StudioState = http_request.app.state.studio

    @cached_property
    def project(self) -> Project:
        """Return the project whose key is in the URL path. Raises an HTTP 404 error if there is none."""
        key = self._http_request.path_params["key"]
        if project := self.studio.get_project(key, refresh=self._accepts_html):
            return project
        raise HTTPException(404)

    @cached_property
    def project_view(self) -> ProjectView:
        """Return the project's read model, as of the first access during this request."""
        return read_project_view(self.project)

    @cached_property
    def ledger(self) -> Ledger:
        """Return the ledger of the project's character."""
        return history.ledger(self.project.character_path, runs=self.studio.store_directory)

    @cached_property
    def runs(self) -> list[RunSummary]:
        """Return the character's runs, oldest first.

        Runs are matched by ledger id, because two characters can have the same name.
        """
        all_runs = history.list_runs(runs=self.studio.store_directory)
        return [run for run in all_runs if run.character == self.ledger.character]

    def find_run_id(self) -> str | None:
        """Return the run id in the `run` field (404 if unknown), or else that of the latest run, if there is one."""
        run_id = self.get_text("run")
        matching_ids = [run.run for run in self.runs if (run.run == run_id if run_id else run.kind == "run")]
        if run_id and not matching_ids:
            raise HTTPException(404)
        return matching_ids[-1] if matching_ids else None

    def list_other_projects(self) -> list[Project]:
        """Return the studio's projects other than the current one."""
        return [project for project in self.studio.list_projects() if project.key != self.project.key]

    def get_text(self, name: str) -> str:
        """Return the first value of the text field `name`, or "" if it is absent."""
        return next(iter(self.get_text_list(name)), "")

    def get_text_list(self, name: str) -> list[str]:
        """Return all values of the text field `name`."""
        return [value for value in self._fields.getlist(name) if isinstance(value, str)]

    def get_number(self, name: str) -> float:
        """Return the field `name` as a number, or 0 if it is empty. Raises `InputError` unless it is finite."""
        try:
            if math.isfinite(number := float(self.get_text(name) or 0)):
                return number
        except ValueError:
            pass
        raise make_input_error("should be a number", key=name)

    def get_choice(self, name: str, literal_alias: Any) -> Any:
        """Return the field `name`. Raises `InputError` unless it is a value of the `Literal` type alias."""
        if (value := self.get_text(name)) not in get_args(literal_alias.__value__):
            raise make_input_error("is not one of the choices", key=name)
        return value

    def read_uploads(self, name: str) -> list[UploadedFile]:
        """Return the files uploaded in the field `name`."""
        files = (file for file in self._fields.getlist(name) if isinstance(file, UploadFile))
        return [UploadedFile(file.filename, file.file.read()) for file in files if file.filename]

    @contextmanager
    def begin_edit(self) -> Iterator[EditTransaction]:
        """Yield a transaction based on the request's `version` field, and push its undo record after the commit."""
        with edit_project(self.project, self.get_text("version")) as transaction:
            yield transaction
        if transaction.undo_record:
            self.studio.undo_stacks[self.project.key].append(transaction.undo_record)

    def build_url(self, page: str, project: Project | None = None, **query: object) -> str:
        """Return the URL of a page of `project` (default: the current one), omitting empty `query` values."""
        query_string = urlencode({name: value for name, value in query.items() if value not in (None, "")})
        return f"{self.root_url}c/{(project or self.project).key}/{page}{'?' * bool(query_string)}{query_string}"

    def render_page(self, template_name: str, status: int = 200, **values: object) -> Response:
        """Return an HTML response rendered from a studio template with `values`."""
        defaults = {
            "request": self,
            "build_url": self.build_url,
            "page": template_name,
            "root_url": self.root_url,
            "project_view": None,
            "humanize": humanize_qualified_name,
        }
        html = (
            get_template_environment(_TEMPLATES_DIRECTORY)
            .get_template(f"studio/{template_name}.html.j2")
            .render(defaults | values)
        )
        return HTMLResponse(
            html.encode(errors="replace"), status, {"Content-Security-Policy": _CONTENT_SECURITY_POLICY}
        )

    def render_character_page(self, template_name: str, **values: Any) -> Response:
        """Render a page of the current project, or the load error page if its reference cannot be loaded."""
        project_errors = format_project_errors(self.project_view, self.studio.root_directory)
        return self.render_page(
            template_name if self.project_view.size else "load_error",
            project_view=self.project_view,
            project_errors=project_errors,
            **values,
        )

    def build_success_response(self, next_url: str = "", message: str = "") -> Response:
        """Return the JSON response to a successful POST. An empty `next_url` refreshes the current page."""
        return JSONResponse({"to": next_url, "say": message})

    def build_redirect(self, url: str) -> Response:
        """Return a 303 redirect to `url`."""
        return RedirectResponse(url, 303)

    def build_error_response(self, status: int, messages: list[str]) -> Response:
        """Return `messages` as an error page if the client accepts HTML, and otherwise as JSON."""
        if (
            self._accepts_html
            and status == 400
            and "key" in self._http_request.path_params
            and self.project_view.errors
        ):
            return self.render_character_page("validation_errors")
        if self._accepts_html:
            return self.render_page("error", status, errors=messages)
        return JSONResponse({"problems": [text.encode(errors="replace").decode() for text in messages]}, status)

    @property
    def root_url(self) -> str:
        """Return the URL path of the application root, with a trailing slash."""
        scope = self._http_request.scope
        return f"{scope.get('app_root_path', scope['root_path'])}/"

    @property
    def _accepts_html(self) -> bool:
        return "text/html" in self._http_request.headers.get("accept", "")


class RouteTable(list[Route]):
    """Routes under a common path prefix. Handlers are synchronous functions that run on worker threads."""

    def __init__(self, prefix: str = "/c/{key}") -> None:
        self._prefix = prefix

    def get(self, path: str) -> Callable[[RequestHandler], RequestHandler]:
        """Return a decorator that registers a GET handler for `path`."""
        return lambda handler: self._add_route("GET", path, handler)

    def post(self, path: str) -> Callable[[RequestHandler], RequestHandler]:
        """Return a decorator that registers a POST handler for `path`."""
        return lambda handler: self._add_route("POST", path, handler)

    def _add_route(self, method: str, path: str, handler: RequestHandler) -> RequestHandler:
        async def handle_request(http_request: Request) -> Response:
            if method == "GET":
                return await run_in_threadpool(_call_handler, handler, RequestContext(http_request))
            async with http_request.form() as form:
                return await run_in_threadpool(_call_handler, handler, RequestContext(http_request, form))

        self.append(Route(self._prefix + path, handle_request, methods=[method]))
        return handler


def _call_handler(handler: RequestHandler, request: RequestContext) -> Response:
    """Call `handler`, converting any exception other than `HTTPException` to an error response."""
    try:
        return handler(request)
    except HTTPException:
        raise
    except Exception as error:
        status = 409 if isinstance(error, EditConflictError) else 400 if isinstance(error, InputError) else 500
        return request.build_error_response(status, format_error_messages(error, request.studio.root_directory))


def handle_not_found(http_request: Request, _: Exception) -> Response:
    """Return the 404 response for an unknown URL."""
    return RequestContext(http_request).build_error_response(
        404, ["There is nothing at this address. It may have been moved or renamed."]
    )


def humanize_qualified_name(name: str) -> str:
    """Return an identifier in display form: "hair_color.dull" becomes "hair color: dull"."""
    return display_labels.humanize_name(name).replace(".", ": ")
