"""The pages for selecting judges, estimating the cost and running the protocol."""

from starlette.responses import Response

from judgekit.api import experiments
from judgekit.judges.registry import ProviderInfo, list_providers
from judgekit.records.errors import InputError, make_input_error
from judgekit.records.formatting import join_names
from judgekit.records.results import LIKENESS_ONLY_WARNING
from judgekit.studio.editing.panel import (
    add_judge,
    parse_provider_name,
    remove_generator,
    remove_judge,
    set_budget,
    set_comfyui_generator,
    set_openai_generator,
)
from judgekit.studio.editing.transaction import require_version
from judgekit.studio.errors import format_error_messages
from judgekit.studio.request_context import RequestContext, RouteTable

routes = RouteTable()


@routes.get("/judges")
def show_judges(request: RequestContext) -> Response:
    """Render the available providers and the selected judges."""
    providers, job = list_providers(), request.studio.run_jobs.get(request.project.key)
    return request.render_character_page(
        "judges",
        providers=providers,
        selected_judges=_list_selected_judges(request, providers),
        is_running=job and not job.is_finished,
    )


@routes.get("/judges/cost")
def show_cost(request: RequestContext) -> Response:
    """Render the cost estimate and the Run button, as an HTML fragment for the judges page."""
    project, studio = request.project, request.studio
    try:
        with studio.plan_lock:
            require_version(project, request.get_text("version"))  # skip planning for a stale request
            plan = experiments.plan(
                project.protocol_path, character=project.character_path, runs=studio.store_directory
            )
    except InputError as error:
        return request.render_page("cost", plan=None, errors=format_error_messages(error, studio.root_directory))
    redundant_warnings = {LIKENESS_ONLY_WARNING, *(judge.missing_key for judge in plan.judges)}
    protocol_runs = [run for run in request.runs if run.kind == "run"]
    return request.render_page(
        "cost",
        plan=plan,
        warnings=[warning for warning in plan.notices if warning not in redundant_warnings],
        is_resuming=protocol_runs and protocol_runs[-1].status == "incomplete",
    )


@routes.post("/judges/add")
def handle_add_judge(request: RequestContext) -> Response:
    """Add a judge to the protocol, and report any likeness checks that it replaces."""
    model = request.get_text("model").strip()
    if not model:
        raise make_input_error("Type a name first.")
    with request.begin_edit() as transaction:
        removed_models = add_judge(transaction, request.get_text("prefix") + model)
    if removed_models:
        return request.build_success_response(
            message=f"You have a panel. It takes the place of {join_names(removed_models)}, which check only likeness."
        )
    return request.build_success_response()


@routes.post("/judges/remove")
def handle_remove_judge(request: RequestContext) -> Response:
    """Remove the judge at `index` from the protocol."""
    with request.begin_edit() as transaction:
        remove_judge(transaction, int(request.get_number("index")))
    return request.build_success_response()


@routes.post("/judges/budget")
def handle_set_budget(request: RequestContext) -> Response:
    """Set the protocol's budget in US dollars."""
    with request.begin_edit() as transaction:
        set_budget(transaction, request.get_number("budget"))
    return request.build_success_response()


@routes.post("/judges/generator")
def handle_set_generator(request: RequestContext) -> Response:
    """Set the image generator to an uploaded ComfyUI workflow or to OpenAI, or remove it."""
    with request.begin_edit() as transaction:
        if workflows := request.read_uploads("workflow"):
            set_comfyui_generator(transaction, workflows[0])
        elif request.get_text("generator") == "openai":
            set_openai_generator(transaction)
        else:
            remove_generator(transaction)
    return request.build_success_response()


@routes.post("/run")
def handle_start_run(request: RequestContext) -> Response:
    """Start a run, provided that the `priced` field, the version of the cost estimate, is still current."""
    project, store_directory = request.project, request.studio.store_directory
    require_version(project, request.get_text("priced"))
    request.studio.start_run(
        project.key,
        lambda progress: experiments.run(
            project.protocol_path, character=project.character_path, runs=store_directory, progress=progress
        ),
    )
    request.studio.estimated_versions[project.key] = request.get_text("priced")
    return request.build_success_response(request.build_url("run"))


@routes.post("/run/stop")
def handle_stop_run(request: RequestContext) -> Response:
    """Request that the project's run stop."""
    if job := request.studio.run_jobs.get(request.project.key):
        job.request_stop()
    return request.build_success_response()


@routes.get("/run")
def show_run_progress(request: RequestContext) -> Response:
    """Render the progress of the project's run, or redirect to its results once it has returned."""
    job = request.studio.run_jobs.get(request.project.key)
    if job is None:
        return request.build_redirect(request.build_url("judges"))
    is_finished, result = job.is_finished, job.result
    if result:
        return request.build_redirect(request.build_url("results", run=result.run))
    return request.render_character_page(
        "run",
        job=job,
        is_finished=is_finished,
        has_human_judges=any(
            provider and provider.is_person for _, provider in _list_selected_judges(request, list_providers())
        ),
        estimated_version=request.studio.estimated_versions.get(request.project.key),
        errors=format_error_messages(job.error, request.studio.root_directory) if job.error else [],
    )


def _list_selected_judges(
    request: RequestContext, providers: list[ProviderInfo]
) -> list[tuple[str, ProviderInfo | None]]:
    """Return (model, provider) for each judge of the protocol. The provider is None if it is unknown."""
    providers_by_name = {provider.kind: provider for provider in providers}
    return [(model, providers_by_name.get(parse_provider_name(model))) for model in request.project_view.judges]
