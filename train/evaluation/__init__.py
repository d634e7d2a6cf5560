"""Scores, intervals, tests and figures, written once for every model. Nothing here imports torch.

Everything starts from `predictions.Predictions`. `measures` scores them under any weighting of the patients, which
`bootstrap` uses to resample them. `intervals` turns the resamples into intervals and tests, `paired` has the papers'
t-tests, and `classes` defines chance. `summary` gathers all of it as JSON, which `summary_tables` and `figures` show.
Where an image has any number of findings, `finding_measures`, `finding_summary` and `finding_tables` take the places
of `measures`, `summary` and `summary_tables`; all the rest serves both.
`tables` and `pages` lay out the audit's results too.
"""
