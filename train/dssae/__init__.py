"""Training of the deep stacked sparse autoencoder of Zhang et al. (2021), on pseudo-Zernike moments.

`dssae_learner` fits one fold with its `settings`. `stages` trains each layer in turn and then
all together, and `minimise` optimises one stage, by `scg` or Adam. A stage's loss is an `objective`, written out
with `derivatives`. `precision` and `replay` change only how fast it is computed, and its rounding,
and `checks` lets each be used once it has matched the plain computation.
"""
