"""Run results and ledgers, derived from the store."""
