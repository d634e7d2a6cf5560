from .search import disagreeing as disagreeing
from .search import find_copies as find_copies
from .search import has_sketches as has_sketches
