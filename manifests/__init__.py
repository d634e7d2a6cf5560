"""What the images are: manifests, labels, splits and the papers' cohorts."""
