"""The machinery that adapters use to find a dataset's images. It knows no particular dataset.

An adapter takes `options.ScanOptions` and returns a `result.ScanResult`. `manifest` then checks the rows, applies
`masks` and `overrides`, and has `summary` describe them.

- Listing: `files` walks folders, `archives` walks tar files, `release` finds a public dataset's files by their names,
  and `memo` remembers what was read from each file.
- Leaving out: `clutter` finds previews and second copies, `masks` and `flat` find masks, and `listed` keeps what a
  user's list names.
- Describing: `folder_names` gives classes, `user_table` and `join_tables` read the user's tables, and
  `table_findings` their findings; `labelling` settles classes and findings; `contents` and
  `frames` read the files themselves, `traits` takes sex, age, view and manufacturer from a header, and `patients`
  gathers the evidence on whose each image is.
"""
