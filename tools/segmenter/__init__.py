"""Trains the lung segmenter that ships with cxrprep: ``python -m tools.segmenter PAIRS.csv``."""
