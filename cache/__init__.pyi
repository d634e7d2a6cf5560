from .arrays import FeatureArray as FeatureArray
from .dataset import Dataset as Dataset
from .labelled import LabelledRows as LabelledRows
from .opening import list_datasets as list_datasets
from .opening import open_dataset as open_dataset
from .recipes import Recipe as Recipe
