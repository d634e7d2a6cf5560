"""What the images are: manifests, labels, patients, splits and the papers' cohorts.

A manifest is a table of text with one row an image. `columns` names its columns, `tables` reads it from a user's
file, and `checks` makes it whole. `spellings`, `labels`, `names` and `ids` say when two spellings mean one thing.
`vocabulary` names findings, `readings` takes them from a table's lines, and `findings` turns them into targets.
`patients` joins each person's images, with `pseudonyms` in place of identifying ids, and `splits` deals them into
folds; `lists` reads folds that someone else chose, and `cohorts` draws the papers' samples.

As the lowest package, it also holds what all the others share: the `errors` that are exported here, the validation of
`settings`, even `sampling` by class, the `wording` of counts, and the loading of `user_code`, which
`fingerprints` tells apart. `cores` knows the job's share of the machine.
"""

from cxrprep.manifests.errors import CacheError, CxrError, InputError, UnreadableImageError

__all__ = ["CacheError", "CxrError", "InputError", "UnreadableImageError"]
