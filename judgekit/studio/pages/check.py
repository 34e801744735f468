"""The page that identifies characters in new art and reports what is off model."""

from pathlib import Path

from starlette.exceptions import HTTPException
from starlette.responses import Response

from judgekit.api import checks
from judgekit.records.errors import make_input_error
from judgekit.studio.editing.previews import render_file_preview
from judgekit.studio.editing.uploads import list_new_art, save_new_art
from judgekit.studio.errors import format_error_messages
from judgekit.studio.pages.images import build_image_response, build_stored_image_response
from judgekit.studio.request_context import RequestContext, RouteTable

routes = RouteTable("/new-art")


@routes.get("")
def show_new_art(request: RequestContext) -> Response:
    """Render the upload form and the progress or result of the latest check."""
    studio, job = request.studio, request.studio.check_job
    return request.render_page(
        "check",
        projects=studio.list_projects(),
        saved_images=list_new_art(studio.root_directory),
        job=job,
        is_finished=not job or job.is_finished,
        errors=format_error_messages(job.error, studio.root_directory) if job and job.error else [],
        Path=Path,
    )


@routes.post("/check")
def handle_check_new_art(request: RequestContext) -> Response:
    """Start a check of the uploaded images, or of all saved new art if none was uploaded."""
    studio = request.studio
    projects = studio.list_projects()
    studio.excluded_project_keys = {project.key for project in projects} - set(request.get_text_list("cast"))
    cast = [project.character_path for project in projects if project.key not in studio.excluded_project_keys]
    if not cast:
        raise make_input_error("Tick at least one character to look for.")
    uploaded_files = save_new_art(studio.root_directory, request.read_uploads("pictures"))
    files = uploaded_files or list_new_art(studio.root_directory)
    if not files:
        raise make_input_error("Choose at least one picture.")
    studio.start_check(lambda progress: checks.identify(cast, files, runs=studio.store_directory, progress=progress))
    return request.build_success_response()


@routes.get("/picture")
def serve_new_art_image(request: RequestContext) -> Response:
    """Return a preview of the new art file named by the `name` field."""
    for file in list_new_art(request.studio.root_directory):
        if file.name == request.get_text("name"):
            return build_image_response(request, render_file_preview(file))
    raise HTTPException(404)


@routes.get("/detail")
def serve_note_image(request: RequestContext) -> Response:
    """Return a stored crop that illustrates a deviation note."""
    return build_stored_image_response(request)
