"""Check whether a recognized figure is on model: compare its parts with a reference's, corrected for illumination."""
