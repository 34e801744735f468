"""Measure how often noisy judges produce a wrong firm finding, and what confirmation costs, through the real engine.

    python -m benchmarks.confirmation [--first-seed 1000] [--runs 100] [--rows clean 10% 20% random]

Two in-process judges answer each variant correctly, except that each reply is flipped at the row's rate. They are
always sure, and they answer the controls correctly unless --flip-controls is given.
"""

import argparse
import io
import random
import shutil
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from unittest import mock

import numpy as np
from PIL import Image, ImageDraw

import judgekit
from judgekit.judges import registry
from judgekit.judges.base import BlindJudge, JudgeKind
from judgekit.records.judging import Reply, Seat
from judgekit.records.results import RunResult

UNRELATED, KNOWN_SAME = "unrelated", "known-same"
ROWS = {"clean": (0.0, 0.0), "10%": (0.1, 0.5), "20%": (0.2, 0.5), "random": (0.5, 0.5)}  # flip rate, essential share
_SIZE_PX, _CELL_PX, _GRID_OFFSET_PX, _GRID_COLUMNS = 128, 12, 16, 8

# Takes the judge's settings, the image (an element's index, or a control's role) and how often it was asked before.
type ReplyRule = Callable[[Seat, int | str, int], Reply]


class SimulatedKind(JudgeKind):
    """The provider of `simulated/NAME` judges, which reply by `rule`. `calls` counts requests by name and image."""

    rule: ReplyRule
    calls: Counter[tuple[str, int | str]]

    def build(
        self, seat: Seat, references: Sequence[bytes] = (), others: Sequence[bytes] = (), panel: Sequence[Seat] = ()
    ) -> BlindJudge:
        """Create the judge that `seat` configures."""
        return _SimulatedJudge(seat)


PROVIDER = SimulatedKind()


class _SimulatedJudge(BlindJudge):
    def __init__(self, seat: Seat) -> None:
        self._seat = seat

    async def ask(self, reference: bytes, candidate: bytes, question: str) -> Reply:
        image = _identify_image(candidate)
        reply = PROVIDER.rule(self._seat, image, PROVIDER.calls[self._seat.name, image])
        PROVIDER.calls[self._seat.name, image] += 1
        return reply


@cache
def _identify_image(candidate: bytes) -> int | str:
    pixels = np.asarray(Image.open(io.BytesIO(candidate)).convert("RGB").resize((_SIZE_PX, _SIZE_PX))).astype(int)
    start = _GRID_OFFSET_PX + _CELL_PX // 2
    cells = pixels[start::_CELL_PX, start::_CELL_PX][:_GRID_COLUMNS, :_GRID_COLUMNS].reshape(-1, 3)
    if (cells[:, 1] - cells[:, 0] > 100).any():
        return UNRELATED
    marked_cells = np.flatnonzero(cells[:, 2] - cells[:, 0] > 100)
    return int(marked_cells[0]) if len(marked_cells) else KNOWN_SAME


@contextmanager
def simulate_judges(rule: ReplyRule) -> Iterator[Counter[tuple[str, int | str]]]:
    """Install the `simulated` provider as a plugin that replies by `rule`, and yield its call counts."""
    PROVIDER.rule, PROVIDER.calls = rule, Counter()
    with mock.patch.object(registry, "_discover_plugins", lambda: {"simulated": f"{__name__}:PROVIDER"}):
        try:
            yield PROVIDER.calls
        finally:
            registry.load_provider.cache_clear()


def write_character(directory: Path, element_count: int) -> None:
    """Write a character with elements e0, e1 and so on, each with a variant that has one blue grid cell."""
    reference, unrelated = (Image.new("RGB", (_SIZE_PX, _SIZE_PX), "white") for _ in range(2))
    ImageDraw.Draw(reference).rectangle((12, 12, 115, 115), fill=(220, 120, 90))
    ImageDraw.Draw(reference).ellipse((24, 20, 70, 80), fill=(120, 50, 30))
    ImageDraw.Draw(unrelated).ellipse((8, 8, 119, 119), fill=(0, 200, 60))
    reference.save(directory / "reference.png")
    unrelated.save(directory / "unrelated.png")
    lines = ['name = "Grid"', 'references = ["reference.png"]', 'controls = ["unrelated.png"]']
    for index in range(element_count):
        top, left = (_GRID_OFFSET_PX + _CELL_PX * position for position in divmod(index, _GRID_COLUMNS))
        variant = reference.copy()
        variant.paste((0, 40, 255), (left, top, left + _CELL_PX, top + _CELL_PX))
        variant.save(directory / f"{index}.png")
        lines.append(f'elements.e{index}.variants.v = {{ image = "{index}.png" }}')
    (directory / "character.toml").write_text("\n".join(lines))


def write_protocol(
    directory: Path, header: str = "", judges: Sequence[tuple[str, str]] = (("a", "a"), ("b", "b"))
) -> Path:
    """Write a protocol with the TOML `header` and `judges` as (name, model id) pairs, and return its path."""
    tables = "".join(f'[[judges]]\nname = "{name}"\nmodel = "simulated/{model}"\n' for name, model in judges)
    path = directory / "protocol.toml"
    path.write_text(f'character = "character.toml"\n{header}\n{tables}[canvas]\nsize = {_SIZE_PX}\n')
    return path


def make_noisy_rule(seed: int, flip_rate: float, essential_count: int, *, flips_controls: bool = False) -> ReplyRule:
    """Return a rule by which the first `essential_count` variants fail, with seeded flips at `flip_rate`."""

    def get_reply(seat: Seat, image: int | str, call_index: int) -> Reply:
        is_same = image >= essential_count if isinstance(image, int) else image == KNOWN_SAME
        can_flip = flips_controls or isinstance(image, int)
        is_flipped = can_flip and random.Random(f"{seed} {seat.name} {image} {call_index}").random() < flip_rate
        return Reply("same" if is_same != is_flipped else "different")

    return get_reply


@dataclass(frozen=True)
class RunScore:
    """The firm findings of one run that are right and wrong, and all of its calls, controls included."""

    is_valid: bool
    right_count: int
    wrong_count: int
    call_count: int


def score_run(result: RunResult, essential_count: int, call_count: int) -> RunScore:
    """Compare the firm findings of `result` with the truth: the first `essential_count` elements are essential."""
    outcomes = [
        (finding.finding == "essential") == (int(finding.element[1:]) < essential_count)
        for finding in result.measured
        if finding.finding in ("essential", "droppable")
    ]
    return RunScore(result.status == "valid", outcomes.count(True), outcomes.count(False), call_count)


def main() -> None:
    """Print one line of results for each row."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--elements", type=int, default=50)
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS))
    parser.add_argument("--flip-controls", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        write_character(directory, options.elements)
        with simulate_judges(make_noisy_rule(0, 0, 0)):  # blinds the images once, for a store without any vote
            judgekit.make_variants(write_protocol(directory), runs=directory / "empty")
        for row in options.rows:
            flip_rate, essential_share = ROWS[row]
            essential_count, scores = round(essential_share * options.elements), []
            for seed in range(options.first_seed, options.first_seed + options.runs):
                rule = make_noisy_rule(seed, flip_rate, essential_count, flips_controls=options.flip_controls)
                with simulate_judges(rule) as calls, tempfile.TemporaryDirectory() as store_directory:
                    shutil.copytree(directory / "empty", store_directory, dirs_exist_ok=True)
                    result = judgekit.run(write_protocol(directory, f"seed = {seed}"), runs=store_directory)
                    scores.append(score_run(result, essential_count, calls.total()))
            finding_count = options.runs * options.elements
            print(
                f"{row}: {sum(score.is_valid for score in scores)} of {options.runs} runs valid, "
                f"{sum(score.wrong_count > 0 for score in scores)} with a wrong firm finding, "
                f"{sum(score.right_count for score in scores) / finding_count:.1%} firm and right, "
                f"{sum(score.call_count for score in scores) / (2 * finding_count):.2f} calls for each vote",
                flush=True,
            )


if __name__ == "__main__":
    main()
