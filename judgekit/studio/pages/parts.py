"""The page for selecting and naming a character's parts."""

from starlette.responses import Response

from judgekit.api import history
from judgekit.records.formatting import join_names
from judgekit.studio.callouts import place_part_callouts
from judgekit.studio.editing.parts import (
    add_layer_part,
    add_part,
    add_proposed_parts,
    apply_part_click,
    delete_part,
    find_part_at_point,
    prepare_segmentation,
    rename_part,
    separate_part,
    set_part_layers,
)
from judgekit.studio.request_context import RequestContext, RouteTable, humanize_qualified_name

routes = RouteTable()


@routes.get("/parts")
def show_parts(request: RequestContext) -> Response:
    """Render the part list, the editor of the selected `part`, or the prompt for a new part."""
    selected_part = request.project_view.find_part(request.get_text("part"))
    is_new = not selected_part and (bool(request.get_text("new")) or not request.project_view.parts)
    return request.render_character_page(
        "parts", selected_part=selected_part, is_new=is_new, callouts=place_part_callouts(request.project_view)
    )


@routes.post("/parts/prepare")
def handle_prepare_segmentation(request: RequestContext) -> Response:
    """Precompute the reference's segmentation features before the first click."""
    prepare_segmentation(request.project)
    return request.build_success_response()


@routes.post("/parts/click")
def handle_part_click(request: RequestContext) -> Response:
    """Refine the selected part at the clicked point. With no selection, open the part there or create one."""
    point, part = (request.get_number("x"), request.get_number("y")), request.get_text("part")
    if not (part or request.get_text("new")) and (existing_part := find_part_at_point(request.project, point)):
        return request.build_success_response(request.build_url("parts", part=existing_part))
    with request.begin_edit() as transaction:
        if part:
            apply_part_click(transaction, part, point, add=request.get_text("brush") != "remove")
        else:
            part = add_part(transaction, point, by_shape=request.get_text("by") == "shape")
    return request.build_success_response(request.build_url("parts", part=part))


@routes.post("/parts/suggest")
def handle_suggest_parts(request: RequestContext) -> Response:
    """Add the automatically proposed parts."""
    with request.begin_edit() as transaction:
        added_parts = add_proposed_parts(transaction)
    return request.build_success_response(
        request.build_url("parts"), f"Added {join_names(map(humanize_qualified_name, added_parts))}."
    )


@routes.post("/parts/from-layer")
def handle_add_layer_part(request: RequestContext) -> Response:
    """Create a part from a layer."""
    with request.begin_edit() as transaction:
        part = add_layer_part(transaction, request.get_text("layer"))
    return request.build_success_response(request.build_url("parts", part=part))


@routes.post("/parts/layers")
def handle_set_layers(request: RequestContext) -> Response:
    """Replace a part's list of layers."""
    with request.begin_edit() as transaction:
        set_part_layers(transaction, request.get_text("part"), request.get_text_list("layer"))
    return request.build_success_response()


@routes.post("/parts/separate")
def handle_separate_part(request: RequestContext) -> Response:
    """Subtract a part from the masks that overlap it."""
    with request.begin_edit() as transaction:
        separate_part(transaction, request.get_text("part"))
    return request.build_success_response(message="Now each changes by itself.")


@routes.post("/parts/name")
def handle_rename_part(request: RequestContext) -> Response:
    """Set a part's name and description."""
    old_name = request.get_text("part")
    with request.begin_edit() as transaction:
        part = rename_part(transaction, old_name, request.get_text("name"), request.get_text("description"))
    message = (
        _copy_decision_after_rename(request, old_name, part)
        if part != old_name and not request.project_view.errors
        else ""
    )
    return request.build_success_response(request.build_url("parts", part=part), message)


@routes.post("/parts/delete")
def handle_delete_part(request: RequestContext) -> Response:
    """Delete a part and its variants."""
    with request.begin_edit() as transaction:
        delete_part(transaction, part := request.get_text("unwanted"))
    return request.build_success_response(
        request.build_url("parts"), f"Deleted {humanize_qualified_name(part)}. Undo brings it back."
    )


def _copy_decision_after_rename(request: RequestContext, old_name: str, new_name: str) -> str:
    """Record a renamed part's decision under `new_name`, and return a message about both ledgers.

    The ledgers are keyed by element name, so the decision would otherwise silently disappear from the model sheet.
    """
    decisions, messages = {decision.element: decision for decision in request.ledger.decisions}, []
    if (old_decision := decisions.get(old_name)) and new_name not in decisions:
        history.decide(
            request.project.character_path,
            new_name,
            old_decision.decision,
            why=old_decision.why,
            who=old_decision.who,
            runs=request.studio.store_directory,
        )
        messages.append("Your decision goes with it.")
    if any(finding.element == old_name and finding.evidence for finding in request.ledger.measured):
        messages.append("Run again to see its results under the new name; the votes are used again.")
    return " ".join(messages)
