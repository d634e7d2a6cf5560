"""What a paper needs of finished runs. Nothing here imports torch.

`results` reads a run once.
`contents` lists its tables and figures, with its `cohort`, its `flow` of images and any `finding_plots`, and
`methods` and `citations` say what was done; a run's page shows the same. `comparisons` sets several runs side by side.
`assembly` gathers all of that, `document` lays it out as files, and `folder` writes them.
"""
