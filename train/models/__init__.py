"""The networks of Qi et al. 2023, composed from a backbone, a fusion and a head."""
