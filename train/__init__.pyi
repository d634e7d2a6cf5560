from .models.build import build_model as build_model
from .runs.config import Config as Config
from .runs.folder import Run as Run
from .runs.results import evaluate as evaluate
from .runs.workflow import train as train
