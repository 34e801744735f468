"""The base classes that built-in judges and plugins implement."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable, Mapping, Sequence

from judgekit.judges.batch_journal import Journal
from judgekit.records.judging import Reply, Seat


class BlindJudge(ABC):
    """A judge that receives two encoded images and a question, and no other information about the trial."""

    @abstractmethod
    async def ask(self, reference: bytes, candidate: bytes, question: str) -> Reply:
        """Return the reply to `question` about two encoded images, independently of all earlier calls.

        Raises SeatStopped if a retry cannot succeed.
        """

    def warm(self) -> None:
        """Do blocking imports before the first call. This may run on any thread, and must send no request."""
        return

    async def prepare(self) -> None:
        """Download files and check capabilities before the first question. May raise SeatStopped."""
        return

    def proven(self) -> None:
        """Record that the judge passed the controls, possibly in an earlier process, so its settings are valid."""
        return

    def ask_in_batches(
        self, reference: bytes, question: str, candidates: Mapping[str, Callable[[], bytes]], journal: Journal
    ) -> AsyncIterator[tuple[str, Reply]]:
        """Yield the key and the reply of each of `candidates`, which maps keys to image loaders, using a batch API.

        Called only if `JudgeKind.can_batch` returns True. The caller must store each reply before requesting the next.
        """
        raise NotImplementedError

    async def close(self) -> None:
        """Release the judge's connections and other resources."""
        return


class JudgeKind(ABC):
    """The provider of all judges whose `model` has one prefix. By default they read the question and are free."""

    settings: frozenset[str] = frozenset({"name", "concurrency"})  # protocol keys accepted besides `model`
    concurrency = Seat.concurrency  # the default limit on concurrent calls
    reads_question = True
    is_person = False  # answers on the rating page; `build` is never called
    repeatable = True  # a repeated call may return a different answer
    calibrates = False  # is built from references and other characters; gets PNGs with alpha, not JPEGs
    requires_percent_yes = False  # a new run asks again where the stored reply has no `percent_yes`
    instruction = ""  # the text that precedes the question, as the report quotes it

    title = ""
    terms = ""  # one sentence on the cost and on where the images are sent
    how_to_get = ""  # setup instructions, in one or two sentences
    examples: tuple[str, ...] = ()  # complete `model` values, recommended first
    is_paid = False

    @abstractmethod
    def build(
        self, seat: Seat, references: Sequence[bytes] = (), others: Sequence[bytes] = (), panel: Sequence[Seat] = ()
    ) -> BlindJudge:
        """Create the judge that `seat` configures.

        The other arguments apply only if `calibrates` is True. `panel` holds the other judges' settings, never their
        votes.
        """

    def model_named(self, name: str) -> str:
        """Normalize `name`, the part of `model` after the slash, for storage. Raises ValueError if it is invalid."""
        return name

    def found(self) -> list[str]:
        """Return the `model` values that work on this computer without further setup. Sends no request."""
        return []

    def is_available(self) -> bool:
        """Return whether this computer has what the provider requires."""
        return bool(self.found())

    def missing(self, seat: Seat) -> str | None:
        """Return setup instructions if the API key or executable of `seat` is missing, otherwise None."""
        return None

    def identity(self, seat: Seat) -> dict[str, object]:
        """Return the JSON-compatible fields that can affect an answer. Stored votes are reused while they are equal."""
        return {"model": seat.model, "version": 1}

    def estimate(self, seat: Seat, calls: int, side: int, *, batch: bool = False) -> float | None:
        """Estimate the cost in US dollars of `calls` calls on `side`-pixel square images, or None if it is unknown."""
        return 0.0

    def most_per_call(self, seat: Seat, side: int, question: str, *, batch: bool = False) -> float:
        """Return the maximum cost of one call in US dollars, which the budget reserves while the call is in flight."""
        return 0.0

    def can_batch(self, seat: Seat) -> bool:
        """Return whether the judge that `seat` configures supports `ask_in_batches`."""
        return False
