"""The methods that the DSSAE paper compares with, and plainer ones on the same features.

`baseline_learner` joins a descriptor from `texture` to one of the `classifiers`, or to one of the
`swarm_classifiers`, which the population searches in `swarms` fit. `convolutional` has the baselines that start
from a network trained on ImageNet, and `decovnet` the one that starts from random weights.
"""
