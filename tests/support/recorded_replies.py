"""The model-labelled replies in votes/votes.tsv of the shared test data."""

import csv


def read_recorded_replies(shared_data):
    """Return each row as a dictionary, with `percent_yes` as an integer, or None where it was not requested."""
    with (shared_data / "votes/votes.tsv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))
    return [row | {"percent_yes": int(row["percent_yes"]) if row["percent_yes"] else None} for row in rows]
