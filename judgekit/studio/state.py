"""In-memory server state shared between requests. None of it needs to survive a restart."""

import threading
from collections import defaultdict, deque
from collections.abc import Callable
from pathlib import Path
from typing import Any

from judgekit.records.identify_results import IdentifyResult
from judgekit.records.progress import Progress
from judgekit.records.results import RunResult
from judgekit.studio.editing.projects import find_projects
from judgekit.studio.editing.transaction import UndoRecord
from judgekit.studio.editing.views import Project
from judgekit.studio.handover import HandoverState
from judgekit.studio.jobs import BackgroundJob

_MAX_UNDO_DEPTH = 100
_SHUTDOWN_TIMEOUT_SECONDS = 5


class StudioState:
    """The projects, undo stacks and background jobs of one studio. Dictionaries are keyed by project key."""

    def __init__(self, root_directory: Path, store_directory: Path) -> None:
        self.root_directory, self.store_directory = root_directory, store_directory
        self.undo_stacks: dict[str, deque[UndoRecord]] = defaultdict(lambda: deque(maxlen=_MAX_UNDO_DEPTH))
        self.run_jobs: dict[str, BackgroundJob[RunResult]] = {}  # the latest run job
        self.estimated_versions: dict[str, str] = {}  # the project version whose cost estimate the user accepted
        self.handovers: dict[str, HandoverState] = defaultdict(HandoverState)  # keyed by run id
        self.check_job: BackgroundJob[IdentifyResult] | None = None
        self.excluded_project_keys: set[str] = set()  # projects that the check does not search for
        self.plan_lock = threading.Lock()
        self._projects_by_key: dict[str, Project] = {}
        self._job_start_lock = threading.Lock()

    def list_projects(self) -> list[Project]:
        """Scan the root directory and return its projects."""
        self._projects_by_key = {project.key: project for project in find_projects(self.root_directory)}
        return list(self._projects_by_key.values())

    def get_project(self, key: str, *, refresh: bool = False) -> Project | None:
        """Return the project with `key`, or None. Rescans the root directory on `refresh` or an unknown key."""
        if refresh or key not in self._projects_by_key:
            self.list_projects()
        return self._projects_by_key.get(key)

    def start_run(self, key: str, task: Callable[[Progress], RunResult]) -> None:
        """Start `task` in the background, unless project `key` already has a run in progress."""
        with self._job_start_lock:
            if key not in self.run_jobs or self.run_jobs[key].is_finished:
                self.run_jobs[key] = BackgroundJob(task)

    def start_check(self, task: Callable[[Progress], IdentifyResult]) -> None:
        """Start `task` in the background, stopping any previous check."""
        with self._job_start_lock:
            if self.check_job:
                self.check_job.request_stop()
            self.check_job = BackgroundJob(task)

    def close(self) -> None:
        """Stop all background jobs and wait briefly for each to finish."""
        jobs: list[BackgroundJob[Any]] = [*self.run_jobs.values(), *([self.check_job] if self.check_job else [])]
        for job in jobs:
            job.request_stop()
        for job in jobs:
            job.wait_until_finished(_SHUTDOWN_TIMEOUT_SECONDS)
