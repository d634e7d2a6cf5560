"""What learners share.

`checkpoint` saves tensors, `validation` makes inner folds, and `search` wraps a learner to choose its settings.
`sampling` balances the classes as `settings` asks. `logistic` and `module_predictor` serve the small models.
`device` and `hardware` choose where and in what precision to compute. `distributed`, `graphs` and
`compiler` wrap torchrun, CUDA graphs and torch.compile, and `fast_paths` steps down from any that fails its check.
"""
