"""Pure functions that derive verdicts, findings and statistics from votes."""
