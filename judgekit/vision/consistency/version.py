"""The cache version of consistency measurements. This module imports no image library."""

# Increment whenever a measurement could change, including when segmentation.proposals.CACHE_VERSION changes.
CACHE_VERSION = "on-model-2"
