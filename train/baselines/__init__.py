"""The methods that the DSSAE paper compares with, and plainer ones on the same features."""
