"""Segment a flattened image into parts: automatic proposals, refinement by clicks, and removal by inpainting."""
