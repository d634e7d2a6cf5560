"""From a dataset's name, or some files, to decoded images: the steps that builds and predictions share.

`datasets` runs an adapter and gives a manifest. `items` turns its rows into units of work, `containers` reads their
bytes from files and archives, and `decoding` turns the bytes into features. `from_files` does all of this without a
cache, for prediction, and `file_overrides` finds the overrides of such files. `downloads` tells a scan that a
root holds a trial download, or an unfinished one.
"""
