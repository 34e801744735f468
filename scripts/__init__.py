"""Scripts that build the shipped binary files and fit the shipped weights. Run as `python -m scripts.NAME`."""
