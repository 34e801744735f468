"""The project list, project creation, and the endpoints that all of a character's pages use."""

from starlette.responses import JSONResponse, Response

from judgekit.records.errors import make_input_error
from judgekit.studio.editing.previews import render_reference_preview, render_variant_preview
from judgekit.studio.editing.project_cache import compute_project_version
from judgekit.studio.editing.projects import (
    create_example_project,
    create_project,
    get_example_project,
    preprocess_upload,
)
from judgekit.studio.editing.transaction import undo_edit
from judgekit.studio.editing.views import EditConflictError
from judgekit.studio.pages.images import build_image_response
from judgekit.studio.request_context import RequestContext, RouteTable

_EXAMPLE_PREVIEW_PX = 480

routes = RouteTable("")


@routes.get("/")
def show_home(request: RequestContext) -> Response:
    """Render the list of projects."""
    return request.render_page("home", projects=request.studio.list_projects())


@routes.post("/start")
def handle_create_project(request: RequestContext) -> Response:
    """Create a project from the uploaded files. The `first` field is the index of the reference to test."""
    uploads, reference_index = request.read_uploads("art"), int(request.get_number("first"))
    project = create_project(
        request.studio.root_directory,
        request.get_text("name"),
        [*uploads[reference_index:], *uploads[:reference_index]],
        as_layers=request.get_text("kind") == "layers",
    )
    return request.build_success_response(request.build_url("parts", project))


@routes.post("/start/ahead")
def handle_preprocess_upload(request: RequestContext) -> Response:
    """Start segmenting an upload while the user is still typing the character's name."""
    for upload in request.read_uploads("art")[:1]:
        preprocess_upload(upload)
    return request.build_success_response()


@routes.post("/example")
def handle_create_example(request: RequestContext) -> Response:
    """Copy the bundled example into the studio's directory, unless it is already there."""
    return request.build_success_response(
        request.build_url("parts", create_example_project(request.studio.root_directory))
    )


@routes.get("/example")
def serve_example_image(request: RequestContext) -> Response:
    """Return a preview of the bundled example's variant `name`, or of its reference if `name` is empty."""
    example, name = get_example_project(), request.get_text("name")
    return build_image_response(
        request,
        render_variant_preview(example, name, _EXAMPLE_PREVIEW_PX)
        if name
        else render_reference_preview(example, _EXAMPLE_PREVIEW_PX),
    )


@routes.get("/c/{key}/")
def redirect_to_current_step(request: RequestContext) -> Response:
    """Redirect to the run in progress, else to the results, else to the parts page."""
    job = request.studio.run_jobs.get(request.project.key)
    has_run = not request.project_view.errors and request.runs
    return request.build_redirect(
        request.build_url("run" if job and not job.is_finished else "results" if has_run else "parts")
    )


@routes.get("/c/{key}/version")
def serve_project_version(request: RequestContext) -> Response:
    """Return the project's version, which pages poll to detect changes on disk."""
    return JSONResponse({"version": compute_project_version(request.project)})


@routes.post("/c/{key}/undo")
def handle_undo(request: RequestContext) -> Response:
    """Undo the latest edit. If its files have changed since, clear the undo stack and report a conflict."""
    undo_stack = request.studio.undo_stacks[request.project.key]
    if not undo_stack:
        raise make_input_error("There is nothing to undo.")
    try:
        undo_edit(undo_stack.pop())
    except EditConflictError:
        undo_stack.clear()
        raise
    return request.build_success_response(message="Undone.")
