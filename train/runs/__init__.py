"""A run: its configuration, its folder, its folds, and what is made from its models."""
