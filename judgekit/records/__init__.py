"""Data types, errors and small utilities that the other packages share.

The field names of the records are the JSON and store format, so renaming one is a breaking change.
"""
