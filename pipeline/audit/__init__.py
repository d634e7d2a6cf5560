"""Whether a score on some datasets could be believed: their copies, shortcuts and odd images."""
