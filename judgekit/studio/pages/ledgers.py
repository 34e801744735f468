"""The ledger page, which can compare two characters, and the model sheet."""

from starlette.responses import HTMLResponse, Response

from judgekit.api import history, reports
from judgekit.report.ranking import align_axes, build_ranking, compare_rankings
from judgekit.studio.pages.rating import withhold_from_raters
from judgekit.studio.request_context import RequestContext, RouteTable

routes = RouteTable()


@routes.get("/ledgers")
@withhold_from_raters("ledgers", only_started=True)
def show_ledgers(request: RequestContext) -> Response:
    """Render both ledgers with their history, or next to those of the project in the `beside` field."""
    studio = request.studio
    if not request.project_view.size:
        return request.render_character_page("load_error")
    other_projects = request.list_other_projects()
    compared_project = next((project for project in other_projects if project.key == request.get_text("beside")), None)
    context: dict[str, object] = {}
    if compared_project:
        compared_ledger = history.ledger(compared_project.character_path, runs=studio.store_directory)
        rankings = align_axes([build_ranking(ledger.measured) for ledger in (request.ledger, compared_ledger)])
        context = {
            "compared_ledger": compared_ledger,
            "rankings": rankings,
            "shaded_figures": [
                reports.load_shaded_figure(ranking, runs=studio.store_directory) for ranking in rankings
            ],
            "ranking_notes": compare_rankings(rankings[0], rankings[1], (request.project.name, compared_project.name)),
        }
    return request.render_character_page(
        "ledgers",
        ledger=request.ledger,
        runs=request.runs,
        other_projects=other_projects,
        compared_project=compared_project,
        **context,
    )


@routes.get("/sheet")
@withhold_from_raters("sheet", only_started=True)
def show_model_sheet(request: RequestContext) -> Response:
    """Render the page that embeds the model sheet."""
    return request.render_character_page("model_sheet")


@routes.get("/sheet.html")
def serve_model_sheet_html(request: RequestContext) -> Response:
    """Return the model sheet as a standalone HTML document."""
    return HTMLResponse(
        reports.model_sheet(request.project.character_path, format="html", runs=request.studio.store_directory)
    )


@routes.get("/sheet.png")
def serve_model_sheet_png(request: RequestContext) -> Response:
    """Return the model sheet as a PNG image."""
    png = reports.model_sheet(request.project.character_path, format="png", runs=request.studio.store_directory)
    return Response(png, media_type="image/png")
