"""Judges that are local embedding models."""
