"""The pages for a run's results and its image review, with the endpoints that decide and retract."""

from starlette.exceptions import HTTPException
from starlette.responses import HTMLResponse, Response

from judgekit.api import history, rating, reports
from judgekit.records.errors import make_input_error
from judgekit.records.results import RunResult
from judgekit.report import summary
from judgekit.report.page import VIEWER_SCRIPTS, VIEWER_STYLES
from judgekit.report.ranking import build_ranking
from judgekit.report.review import build_review_cases
from judgekit.studio.pages.rating import withhold_from_raters
from judgekit.studio.request_context import RequestContext, RouteTable, humanize_qualified_name

routes = RouteTable()


@routes.get("/results")
@withhold_from_raters("results")
def show_results(request: RequestContext) -> Response:
    """Render a run's results."""
    if not (result := _load_run_result(request)):
        return request.render_character_page("no_results")
    pending_raters = rating.list_pending_raters(result.run, runs=request.studio.store_directory)
    ledger = request.ledger
    retracted_trial_ids = {retraction.trial for retraction in result.retractions if not retraction.judge}
    findings = {finding.element: finding for finding in summary.sort_by_rank(ledger.measured)}
    ranking = build_ranking(ledger.measured)
    return request.render_character_page(
        "results",
        result=result,
        summary=summary,
        flagged_cases=[
            case for case in build_review_cases(result) if case.concerns and case.trial.id not in retracted_trial_ids
        ],
        pending_raters=pending_raters,
        ledger=ledger,
        elements=list(dict.fromkeys([*findings, *(part.name for part in request.project_view.parts)])),
        findings=findings,
        decisions={decision.element: decision for decision in ledger.decisions},
        ranking=ranking,
        shaded_figure=reports.load_shaded_figure(ranking, runs=request.studio.store_directory),
    )


@routes.get("/review")
@withhold_from_raters("review")
def show_review(request: RequestContext) -> Response:
    """Render the report's trial viewer, with forms to decide and retract."""
    if not (result := _load_run_result(request)):
        return request.render_character_page("no_results")
    report_context = reports.load_report_context(result.run, runs=request.studio.store_directory)
    return request.render_character_page(
        "review", **report_context, ledger=request.ledger, viewer_styles=VIEWER_STYLES, viewer_scripts=VIEWER_SCRIPTS
    )


@routes.get("/report")
@withhold_from_raters("report")
def serve_report(request: RequestContext) -> Response:
    """Return the run's full HTML report."""
    if not (result := _load_run_result(request)):
        raise HTTPException(404)
    return HTMLResponse(reports.write_report(result.run, runs=request.studio.store_directory).read_bytes())


@routes.post("/decide")
def handle_decide(request: RequestContext) -> Response:
    """Record a decision to keep or drop an element."""
    element, should_keep = request.get_text("element"), request.get_text("decision") == "keep"
    if request.get_text("decision") not in ("keep", "drop"):
        raise make_input_error("Choose Keep or Let go.")
    history.decide(
        request.project.character_path,
        element,
        "keep" if should_keep else "drop",
        why=_require_reason(request),
        trial=request.get_text("trial") or None,
        runs=request.studio.store_directory,
    )
    return request.build_success_response(
        message=f"Decided: {'keep' if should_keep else 'let go of'} {humanize_qualified_name(element)}."
    )


@routes.post("/retract")
def handle_retract(request: RequestContext) -> Response:
    """Retract the votes on a trial's image, of one judge or of all."""
    variant, judge = request.get_text("variant") or None, request.get_text("judge") or None
    history.retract(
        request.project.character_path,
        variant,
        why=_require_reason(request),
        judge=judge,
        trial=request.get_text("trial") or None,
        runs=request.studio.store_directory,
    )
    return request.build_success_response(message="Retracted. These votes no longer count in the ledger.")


def _load_run_result(request: RequestContext) -> RunResult | None:
    """Return the result of the run in the `run` field (404 if unknown), or else of the latest run, if there is one."""
    run_id = request.find_run_id()
    return history.show(run_id, runs=request.studio.store_directory) if run_id else None


def _require_reason(request: RequestContext) -> str:
    if not request.get_text("why").strip():
        raise make_input_error("Say why, in a few words. The reason is kept with it.")
    return request.get_text("why")
