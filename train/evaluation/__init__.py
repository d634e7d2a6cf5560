"""Scores, intervals, tests and figures, written once for every model. Nothing here imports torch."""
