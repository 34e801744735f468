"""User-facing hints for the errors that stop a judge or generator."""

from judgekit.providers.api_keys import resolve_key_variable
from judgekit.providers.errors import ProviderErrorKind
from judgekit.providers.services import get_service
from judgekit.records.judging import GeneratorConfig, Seat


def get_error_hint(kind: ProviderErrorKind, settings: Seat | GeneratorConfig) -> str:
    """Return the cause of an error of `kind`, and the action that resolves it."""
    variable = resolve_key_variable(settings)
    provider_name, _, model = settings.model.partition("/")
    match kind:
        case "key" if variable:
            return f"The key was refused. Check {variable}, and that its account may use this model."
        case "key":
            return "The server wants a key. Put it in an environment variable and name that in api_key_env."
        case "quota":
            return "The account has no credit left. Add credit or raise its spending limit, then run again."
        case "daily-quota":
            return "The account's quota for the day is used up. Run again tomorrow, or raise the quota."
        case "zero-quota":
            return "The account's quota for this model is 0. Enable billing, or choose a model that its tier includes."
        case "account-disabled":
            return "The provider has disabled this account. Contact the provider, or use another account's key."
        case "data-policy":
            return (
                "The account's data policy excludes every provider of this model. "
                "Choose another model, or review the privacy settings at OpenRouter."
            )
        case "out-of-memory":
            return "The server has too little memory to load this model. Choose a smaller model, or free some memory."
        case "rate-limit":
            return "The account's rate limit is used up. Run again later, or lower concurrency."
        case "no-vision":
            projector_hint = (
                "" if provider_name == "ollama" or not settings.base_url else " llama.cpp also needs its --mmproj file."
            )
            return f"This model cannot look at two pictures at once. Choose a vision model that can.{projector_hint}"
        case "not-found" if provider_name == "ollama":
            return f"Ollama does not have this model. Get it with `ollama pull {model}`."
        case "not-found" if settings.base_url or provider_name == "comfyui":
            return "The server does not know this model or address. Check the model's name and base_url."
        case "not-found":
            return "The provider does not know this model. Check its name, and that your account may use it."
        case "rejected":
            return "The request was rejected. Check that the model takes images, and its effort and max_tokens."
        case _ if not get_service(settings).key_variable:
            name = "Ollama" if provider_name == "ollama" else "ComfyUI"
            return f"{name} is not answering. Start it, or give its address in base_url, then run again."
        case _:
            suspect_setting = "base_url" if settings.base_url else "your connection"
            return f"The server is not answering. Check {suspect_setting} and that the server is up, then run again."
