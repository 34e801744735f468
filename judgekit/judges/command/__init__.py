"""Judges that are local executables, such as a wrapper for the command-line client of a chat subscription."""
