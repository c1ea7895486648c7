"""Folders that TensorFlow Datasets has prepared, read in place and without TensorFlow."""
