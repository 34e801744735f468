"""The provider of local judges. Importing it loads no model."""

from collections.abc import Sequence
from typing import override

from judgekit.judges.base import BlindJudge, JudgeKind
from judgekit.records.errors import format_suggestion
from judgekit.records.judging import Seat
from judgekit.vision.recognition.version import CACHE_VERSION, MODEL_NAMES

LOCAL_PANEL = tuple(f"local/{model}" for model in MODEL_NAMES)


class LocalKind(JudgeKind):
    """The provider of `local/MODEL` judges."""

    settings = JudgeKind.settings | {"folder"}
    reads_question = False
    repeatable = False
    calibrates = True
    requires_percent_yes = True

    title = "Models on this computer"
    terms = "Free, and nothing leaves this computer. They check likeness, and do not read the question."
    how_to_get = "They download by themselves on first use."
    examples = LOCAL_PANEL

    @override
    def model_named(self, name: str) -> str:
        if (model := f"local/{name.lower()}") not in LOCAL_PANEL:
            raise ValueError(f"there is no model 'local/{name}'.{format_suggestion(model, LOCAL_PANEL)}")
        return name.lower()

    @override
    def found(self) -> list[str]:
        return list(LOCAL_PANEL)

    @override
    def identity(self, seat: Seat) -> dict[str, object]:
        return {"model": seat.model, "folder": seat.folder, "version": CACHE_VERSION}

    @override
    def build(
        self, seat: Seat, references: Sequence[bytes] = (), others: Sequence[bytes] = (), panel: Sequence[Seat] = ()
    ) -> BlindJudge:
        from judgekit.judges.local.judge import LocalJudge

        return LocalJudge(seat, references, others, panel)
