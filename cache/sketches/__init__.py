"""The sketch: a thumbnail and keypoints of each image, from which copies are found.

`rows` defines the stored row and reads it, and `keypoints` computes it. The computation lies here, below both
`pipeline` and `train`, because both need it: a build sketches each image, and the search for copies describes again the
thumbnails of released caches, whose keypoints are of an earlier revision.
"""
