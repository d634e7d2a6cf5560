"""The networks themselves, as torch modules with no training code.

`build` makes one from a row of `designs` and its `options`: `backbones`, with parallel `attention` between
them, under one of the `heads`, which use `transformer`. `classifier` joins these, and `streams` runs two branches
at once. `timm_backbone` is any other backbone, named as in `timm_names`. `hub` finds starting weights and
`weights` loads them. `dssae` is the autoencoder stack.
"""
