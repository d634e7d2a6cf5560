"""The deep stacked sparse autoencoder of Zhang et al. (2021), on pseudo-Zernike moments."""
