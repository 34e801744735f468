"""The page for a character's controls, lookalikes and additional references."""

from starlette.exceptions import HTTPException
from starlette.responses import Response

from judgekit.studio.editing.image_lists import add_gallery_images, add_project_as_control, remove_gallery_image
from judgekit.studio.editing.views import ImageListName
from judgekit.studio.request_context import RequestContext, RouteTable

routes = RouteTable()


@routes.get("/others")
def show_image_lists(request: RequestContext) -> Response:
    """Render the character's image lists."""
    return request.render_character_page("control_images", other_projects=request.list_other_projects())


@routes.post("/others/add")
def handle_add_images(request: RequestContext) -> Response:
    """Add the uploaded images to an image list."""
    with request.begin_edit() as transaction:
        add_gallery_images(transaction, request.get_choice("gallery", ImageListName), request.read_uploads("pictures"))
    return request.build_success_response()


@routes.post("/others/neighbor")
def handle_add_project_as_control(request: RequestContext) -> Response:
    """Add another project's reference to the controls."""
    if not (other_project := request.studio.get_project(request.get_text("neighbor"))):
        raise HTTPException(404)
    with request.begin_edit() as transaction:
        add_project_as_control(transaction, other_project)
    return request.build_success_response()


@routes.post("/others/remove")
def handle_remove_image(request: RequestContext) -> Response:
    """Remove an image from an image list, keeping its file."""
    with request.begin_edit() as transaction:
        remove_gallery_image(
            transaction, request.get_choice("gallery", ImageListName), int(request.get_number("index"))
        )
    return request.build_success_response(message="Taken off the list. The file is still in the folder.")
