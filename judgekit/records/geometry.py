"""The bounding box type. It is here, and not in `imaging`, because result records use it without loading NumPy."""

type Box = tuple[int, int, int, int]  # left, top, right, bottom, in pixels; right and bottom are exclusive
