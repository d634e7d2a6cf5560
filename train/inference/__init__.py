"""Uses a finished run's members, which `ensemble` loads.

`prediction` scores raw files. `explanation` computes Grad-CAM, for the images given or for `notable` ones, and
`overlays` draws it. `export` writes the weights and an `onnx_graph`, and `report` the run's page.
"""
