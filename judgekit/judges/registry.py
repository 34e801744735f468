"""The registry of judge providers, keyed by the `model` prefix. Slow imports are deferred until a judge is built."""

from dataclasses import dataclass
from functools import cache
from pkgutil import resolve_name

from judgekit.judges.base import JudgeKind
from judgekit.records.errors import InputError, format_suggestion, make_input_error
from judgekit.records.judging import Seat

ENTRY_POINT_GROUP = "judgekit.judges"

_BUILT_IN_PROVIDERS = {
    "openai": "judgekit.judges.remote.providers:OPENAI",
    "anthropic": "judgekit.judges.remote.providers:ANTHROPIC",
    "gemini": "judgekit.judges.remote.providers:GEMINI",
    "openrouter": "judgekit.judges.remote.providers:OPENROUTER",
    "command": "judgekit.judges.command.provider:CommandKind",
    "ollama": "judgekit.judges.remote.providers:OllamaKind",
    "local": "judgekit.judges.local.provider:LocalKind",
    "human": "judgekit.judges.human:HumanKind",
}


@dataclass(frozen=True)
class ProviderInfo:
    """The description of one provider, for display to a user who is selecting a panel."""

    kind: str
    title: str
    is_available: bool
    models: list[str]  # complete `model` values: those available on this computer, otherwise examples
    terms: str
    how_to_get: str
    reads_question: bool
    is_person: bool
    is_paid: bool


def get_provider(judge_config: Seat) -> JudgeKind:
    """Return the provider of `judge_config`. Raises InputError if it cannot be loaded."""
    return load_provider(judge_config.kind)


@cache
def load_provider(name: str) -> JudgeKind:
    """Import and cache the built-in or plugin provider `name`. Raises InputError if it is unknown or invalid."""
    import_path = _BUILT_IN_PROVIDERS.get(name) or _discover_plugins().get(name)
    if not import_path:
        raise make_input_error(f"there is no provider '{name}'.{format_suggestion(name, list_provider_names())}")
    try:
        plugin_object = resolve_name(import_path)
        provider = plugin_object() if isinstance(plugin_object, type) else plugin_object
    except Exception as error:  # a plugin can raise any exception on import
        raise make_input_error(f"the '{name}' judges could not be loaded from {import_path}: {error}") from error
    if not isinstance(provider, JudgeKind):
        raise make_input_error(f"the '{name}' judges could not be loaded: {import_path} is not a judgekit JudgeKind")
    return provider


def list_provider_names() -> list[str]:
    """Return the names of the built-in providers, followed by those of the plugins."""
    return [*{**_BUILT_IN_PROVIDERS, **_discover_plugins()}]


def list_providers() -> list[ProviderInfo]:
    """Describe every provider, including whether it is available on this computer. Sends no request."""
    provider_infos = []
    for name in list_provider_names():
        try:
            provider = load_provider(name)
        except InputError as error:
            provider_infos.append(ProviderInfo(name, name, False, [], "", str(error), False, False, False))
            continue
        models = provider.found() or list(provider.examples)
        attributes = provider.terms, provider.how_to_get, provider.reads_question, provider.is_person, provider.is_paid
        provider_infos.append(ProviderInfo(name, provider.title or name, provider.is_available(), models, *attributes))
    return provider_infos


def select_default_judges() -> list[str]:
    """Return two available `model` values, from different vendors if possible. The fallback is the local models."""
    providers = [load_provider(name) for name in _BUILT_IN_PROVIDERS]
    model_by_vendor: dict[str, str] = {}
    for model in (model for provider in providers if provider.reads_question for model in provider.found()):
        model_by_vendor.setdefault(_get_vendor(model), model)
    return ([*model_by_vendor.values()] * 2)[:2] or load_provider("local").found()


def _get_vendor(model: str) -> str:
    """Return the vendor of `model`. A reseller's model id includes it; each command counts as a separate vendor."""
    return model if model.startswith("command/") else model.split("/")[-2].replace("gemini", "google")


def _discover_plugins() -> dict[str, str]:
    """Return the import path of each plugin provider by name."""
    from importlib.metadata import entry_points

    return {entry_point.name.lower(): entry_point.value for entry_point in entry_points(group=ENTRY_POINT_GROUP)}
