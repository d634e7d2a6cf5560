"""The cached lung masks: the share of each pixel that is lung, from 0 to 255, over the whole picture."""

SIDE = 112
"""As the sketch's thumbnail. The soft edge places the outline more finely than a pixel."""

INSIDE = 128
"""A pixel of this value or more is in the lungs."""
