"""The studio's editing back end: reads and edits character and protocol files, preserving their comments."""
