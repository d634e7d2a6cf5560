"""A run: its configuration, its plan, its folder and its results.

`options` reads what the user gave as a `config`.
`planning` turns that into a `plan`, with the help of `choice` (datasets and feature versions), `images` and
`external` (what is trained and tested on), `targets` (classes or findings), `exclusions` (what is left out) and
`splitting`. `claiming` gives the plan a `folder`, and `training` fills it through the model's `learners`. Afterwards
neither the cache nor torch is needed: `predictions` reads the scores, `results` evaluates them, `text` words them and
`comparison` tests runs against each other. Every file goes through `writing`.

A test set is `added` to a finished run once its `training_data` is found again, and `shipped` scores what predicts.
`dry_run` gives another program the folds, and `imported` reads its predictions.
"""
