"""The page for creating variants and stacks, with a live preview."""

from starlette.responses import Response

from judgekit.studio.editing.previews import render_new_variant_preview, render_stack_preview
from judgekit.studio.editing.stacks import add_stack
from judgekit.studio.editing.variants import add_variant, delete_variant
from judgekit.studio.editing.views import NewVariant, VariantOperation
from judgekit.studio.request_context import RequestContext, RouteTable, humanize_qualified_name

routes = RouteTable()


@routes.get("/variants")
def show_variants(request: RequestContext) -> Response:
    """Render the variant form for the selected part, or the stack form."""
    project_view = request.project_view
    selected_variant = next(
        (
            variant
            for variant in [*project_view.variants, *project_view.stacks]
            if variant.name == request.get_text("show")
        ),
        None,
    )
    parent_part = next((part for part in project_view.parts if selected_variant in part.variants), None)
    is_stack_mode = bool(request.get_text("stack")) or selected_variant in project_view.stacks
    selected_part = (
        None
        if is_stack_mode
        else project_view.find_part(request.get_text("part")) or parent_part or next(iter(project_view.parts), None)
    )
    return request.render_character_page(
        "variants", selected_part=selected_part, selected_variant=selected_variant, is_stack_mode=is_stack_mode
    )


@routes.post("/variants/preview")
def handle_preview_variant(request: RequestContext) -> Response:
    """Return a preview of the variant that the form describes, without saving it."""
    return Response(render_new_variant_preview(request.project, _parse_variant_form(request)), media_type="image/webp")


@routes.post("/variants/add")
def handle_add_variant(request: RequestContext) -> Response:
    """Save the variant that the form describes."""
    with request.begin_edit() as transaction:
        name = add_variant(transaction, _parse_variant_form(request))
    return request.build_success_response(
        request.build_url("variants", part=request.get_text("part"), show=name),
        f"Added {humanize_qualified_name(name)}.",
    )


@routes.post("/variants/delete")
def handle_delete_variant(request: RequestContext) -> Response:
    """Delete a variant or a stack."""
    with request.begin_edit() as transaction:
        delete_variant(transaction, name := request.get_text("variant"))
    return request.build_success_response(
        request.build_url("variants", part=request.get_text("part")),
        f"Deleted {humanize_qualified_name(name)}. Undo brings it back.",
    )


@routes.post("/stacks/preview")
def handle_preview_stack(request: RequestContext) -> Response:
    """Return a preview of the selected variants combined, without saving it."""
    return Response(render_stack_preview(request.project, request.get_text_list("variant")), media_type="image/webp")


@routes.post("/stacks/add")
def handle_add_stack(request: RequestContext) -> Response:
    """Save the selected variants as a stack."""
    with request.begin_edit() as transaction:
        name = add_stack(transaction, request.get_text_list("variant"), request.get_text("name"))
    return request.build_success_response(
        request.build_url("variants", show=name), f"Added the stack {humanize_qualified_name(name)}."
    )


def _parse_variant_form(request: RequestContext) -> NewVariant:
    return NewVariant(
        request.get_text("part"),
        request.get_choice("way", VariantOperation),
        request.get_text("name"),
        saturation=request.get_number("saturation") / 100,
        hue=request.get_number("hue"),
        lightness=request.get_number("lightness") / 100,
        layer=request.get_text("layer"),
        other_layer=request.get_text("other_layer"),
        image=next(iter(request.read_uploads("picture")), None),
        instruction=request.get_text("instruction"),
    )
