"""Parsing, validation and editing of the TOML and CSV files that users write."""
