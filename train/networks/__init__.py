"""Training, prediction and Grad-CAM for networks that read cached images.

`network_learner` fits one fold; `pretrain` gives it the recipe of `pcam`. It wraps a module and its preprocessing in a
`network`, and hands it to the `loop`, which feeds batches of `images` to the `trainer` an epoch at a time.
`step_checks` and `region_checks` switch on the trainer's fast paths, once each has matched a slower one.
`settings`, `augment` and `losses` hold the recipe. A trained network is used through `predictor` and `gradcam`.
`inputs` checks what it is fed, `frozen` trains a head alone, and `own` trains the user's network.
"""
