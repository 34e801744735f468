"""Computer vision: inference, recognition, segmentation, color drift, duplicates and pose."""
