"""Image primitives: decoding, encoding, resizing, color conversion, masks and boxes."""
