"""The state of a screen that several raters share."""

from dataclasses import dataclass, field


@dataclass
class HandoverState:
    """Which of one run's pages may open, so that the browser's history shows no rater another's answers."""

    turn_number: int = 1  # part of the link that reveals the results, which therefore expires with each turn
    is_revealed: bool = False
    is_open_by_rater: dict[str, bool] = field(default_factory=dict)

    def start_turn(self, rater_name: str) -> None:
        """Open the rating page of `rater_name` alone, and withhold the results again."""
        self.close_rating_pages()
        self.is_open_by_rater[rater_name] = True
        self.turn_number += 1
        self.is_revealed = False

    def close_rating_pages(self) -> None:
        """Close every rating page that has been opened, until its rater's next turn."""
        self.is_open_by_rater = dict.fromkeys(self.is_open_by_rater, False)
