"""Endpoints for the images on a character's pages."""

import re

from starlette.responses import Response

from judgekit.api.history import open_store
from judgekit.records.errors import make_input_error
from judgekit.studio.editing.previews import (
    LARGE_PREVIEW_PX,
    SMALL_PREVIEW_PX,
    render_gallery_preview,
    render_part_highlight,
    render_part_preview,
    render_reference_preview,
    render_variant_preview,
)
from judgekit.studio.editing.views import ImageListName
from judgekit.studio.request_context import RequestContext, RouteTable

routes = RouteTable()


@routes.get("/picture/reference")
def serve_reference_image(request: RequestContext) -> Response:
    """Return a preview of the reference."""
    return build_image_response(request, render_reference_preview(request.project, _get_preview_size(request)))


@routes.get("/picture/variant")
def serve_variant_image(request: RequestContext) -> Response:
    """Return a preview of the variant or stack `name`."""
    return build_image_response(
        request, render_variant_preview(request.project, request.get_text("name"), _get_preview_size(request))
    )


@routes.get("/picture/part")
def serve_part_image(request: RequestContext) -> Response:
    """Return a thumbnail of the part `name`."""
    return build_image_response(request, render_part_preview(request.project, request.get_text("name")))


@routes.get("/picture/spotlight")
def serve_part_highlight(request: RequestContext) -> Response:
    """Return the overlay that highlights the part `name` on the reference."""
    return build_image_response(request, render_part_highlight(request.project, request.get_text("name")))


@routes.get("/picture/gallery")
def serve_gallery_image(request: RequestContext) -> Response:
    """Return a thumbnail of one image of an image list."""
    list_name, index = request.get_choice("gallery", ImageListName), int(request.get_number("index"))
    return build_image_response(request, render_gallery_preview(request.project, list_name, index, SMALL_PREVIEW_PX))


@routes.get("/picture/judged")
def serve_judged_image(request: RequestContext) -> Response:
    """Return a blinded image exactly as the judges received it."""
    return build_stored_image_response(request)


def build_stored_image_response(request: RequestContext) -> Response:
    """Return the stored JPEG whose content hash is the `stamp` field. Raises `InputError` if there is none."""
    digest = request.get_text("stamp")
    with open_store(request.studio.store_directory) as store:
        if not (re.fullmatch("[0-9a-f]{64}", digest) and store.get_image_path(digest).is_file()):
            raise make_input_error("has no such picture", store.directory)
        return build_image_response(request, store.read_image(digest), "jpeg")


def build_image_response(request: RequestContext, data: bytes, image_format: str = "webp") -> Response:
    """Return `data` as an image. A URL with a `stamp` field identifies immutable content, so it is cacheable."""
    headers = {"Cache-Control": "private, max-age=86400, immutable"} if request.get_text("stamp") else {}
    return Response(data, headers=headers, media_type=f"image/{image_format}")


def _get_preview_size(request: RequestContext) -> int:
    return SMALL_PREVIEW_PX if request.get_text("small") else LARGE_PREVIEW_PX
