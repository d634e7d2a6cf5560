"""Fetching a public dataset from its host, into the layout that its adapter reads.

`interface` has the command's function, and `catalogue` says where each dataset is. A host (`idc`, `git`, `kaggle`,
`webdav`, `web`) lists its files in the terms of `remote`, and copies them into a hidden folder; the last three do so
through `http`. `transfer` verifies each file there, and only then moves it to where a scan sees it.
"""
