"""Fill a cache: plan what is missing, then compute it in parallel."""
