"""Measure which parts of a character's design make it recognizable."""

from judgekit.api.checks import calibrate, check, compare, identify
from judgekit.api.experiments import core, init, make_variants, plan, run, sweep
from judgekit.api.history import decide, ledger, list_runs, retract, show
from judgekit.api.parts import (
    describe_part,
    mask_png,
    open_picture,
    propose_parts,
    refine_part,
    suggest_recolorings,
    why_not_removable,
)
from judgekit.api.rating import export_rating, import_rating, rate, rename_rater
from judgekit.api.reports import export, model_sheet, write_report
from judgekit.records.check_results import CalibrationResult, CheckResult
from judgekit.records.compare_results import StudyResult
from judgekit.records.errors import InputError
from judgekit.records.identify_results import IdentifyResult
from judgekit.records.ledger_entries import Ledger
from judgekit.records.parts import Click, Part
from judgekit.records.plans import Plan
from judgekit.records.progress import Progress
from judgekit.records.results import RunResult
from judgekit.studio import open_studio

__all__ = [
    "CalibrationResult",
    "CheckResult",
    "Click",
    "IdentifyResult",
    "InputError",
    "Ledger",
    "Part",
    "Plan",
    "Progress",
    "RunResult",
    "StudyResult",
    "calibrate",
    "check",
    "compare",
    "core",
    "decide",
    "describe_part",
    "export",
    "export_rating",
    "identify",
    "import_rating",
    "init",
    "ledger",
    "list_runs",
    "make_variants",
    "mask_png",
    "model_sheet",
    "open_picture",
    "open_studio",
    "plan",
    "propose_parts",
    "rate",
    "refine_part",
    "rename_rater",
    "retract",
    "run",
    "show",
    "suggest_recolorings",
    "sweep",
    "why_not_removable",
    "write_report",
]
