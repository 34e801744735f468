"""Progress and warning reporting for long-running jobs."""


class Progress:
    """The receiver of a job's progress. This base class ignores it; the command line's subclass displays it."""

    def note(self, text: str) -> None:
        """Show a message to the user immediately."""

    def expect(self, stage: str, steps: int) -> None:
        """Add `steps` to the total number of steps in `stage`."""

    def advance(self, stage: str) -> None:
        """Record that one step of `stage` is complete."""

    def pulse(self) -> None:
        """Handle a heartbeat, sent several times a second.

        Raise from here or from `advance` to cancel the job. Its votes so far remain stored.
        """


class WarningCollector:
    """Shows warnings immediately, and retains them in `messages` for the result."""

    def __init__(self, progress: Progress) -> None:
        self.progress = progress
        self.messages: list[str] = []

    def add(self, text: str) -> None:
        """Show and retain `text`, unless it is a duplicate."""
        if text not in self.messages:
            self.messages.append(text)
            self.progress.note(text)
