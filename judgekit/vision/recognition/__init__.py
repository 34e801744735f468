"""Character recognition: detect, isolate, embed and classify figures."""
