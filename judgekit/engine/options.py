"""Run options that come from the command line or the Python API."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from judgekit.records.progress import Progress


@dataclass(frozen=True)
class RunOptions:
    """The settings of a run that are not in the protocol or character file."""

    store_directory: Path = Path("runs")
    character_path: Path | None = None
    judges: Sequence[str] = ()
    fresh: bool = False
    use_batch: bool = False
    progress: Progress = field(default_factory=Progress)
