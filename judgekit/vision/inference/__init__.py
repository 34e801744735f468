"""Download pretrained weights, build ONNX graphs from them, and run the graphs."""
