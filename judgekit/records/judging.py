"""Configuration of judges and generators, and the replies of judges. Plugins import this module."""

from dataclasses import dataclass
from typing import Literal

DEFAULT_QUESTION = "Is this the same character as the reference, yes or no?"

Answer = Literal["same", "different", "refused", "unreadable", "error"]
VOTE_ANSWERS: tuple[Answer, ...] = ("same", "different")
FINAL_ANSWERS: tuple[Answer, ...] = (*VOTE_ANSWERS, "refused")


@dataclass(frozen=True)
class Price:
    """A model's price, in US dollars per million tokens."""

    input: float
    output: float
    cached_input: float | None = None


@dataclass(frozen=True)
class Seat:
    """The configuration of one judge on a panel.

    Attributes:
        name: The judge's name, which is unique on the panel.
        model: The provider, a slash and a model name: "openai/gpt-6.1-terra", "human/ann".
        api_key_env: The name of the environment variable that holds the API key.
        concurrency: The maximum number of simultaneous requests.
        effort: The reasoning effort to request.
        folder: A directory with a local model's files, used instead of downloading them.
    """

    name: str
    model: str
    base_url: str | None = None
    api_key_env: str | None = None
    concurrency: int = 8
    effort: str | None = None
    max_tokens: int | None = None
    price: Price | None = None
    folder: str | None = None

    @property
    def kind(self) -> str:
        """Return the provider: the part of `model` before the first slash."""
        return self.model.partition("/")[0]

    @property
    def model_id(self) -> str:
        """Return the provider's name for the model: the part of `model` after the first slash."""
        return self.model.partition("/")[2]


@dataclass(frozen=True)
class Usage:
    """The token counts of one reply. `input_tokens` includes the tokens read from and written to the cache."""

    input_tokens: int = 0  # includes the cached ones, read or written
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    output_tokens: int = 0


@dataclass(frozen=True)
class Reply:
    """One response from a judge.

    Attributes:
        raw: The unparsed response text.
        model: The model that answered, as the provider reports it.
        cost_usd: None if the price is unknown.
        score: A local judge's score, from 0 at its floor to 1 at its ceiling.
        sure: Whether the judge is confident in `answer`.
        percent_yes: How many of 100 careful viewers would answer yes, by the judge's estimate; None if not given.
    """

    answer: Answer
    reason: str = ""
    raw: str = ""
    model: str = ""
    usage: Usage = Usage()
    cost_usd: float | None = 0.0
    score: float | None = None
    sure: bool = True
    percent_yes: float | None = None


class SeatStopped(Exception):
    """A judge failure that a retry cannot fix, such as an invalid key, an unknown model or an exhausted quota.

    The message tells the user how to fix it.
    """


@dataclass(frozen=True)
class GeneratorConfig:
    """The configuration of an image generator.

    Attributes:
        model: "openai/MODEL" or "comfyui".
        api_key_env: The name of the environment variable that holds the API key.
        workflow: The path of a ComfyUI graph in API format.
        price_per_image: In US dollars.
    """

    model: str
    base_url: str | None = None
    api_key_env: str | None = None
    workflow: str | None = None
    quality: str | None = None
    price_per_image: float | None = None
    concurrency: int = 2
