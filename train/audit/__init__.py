"""Whether a score on some datasets could be believed: their copies, shortcuts and odd images.

`inspection.audit` reads the cache alone and gathers what the other modules find. `copies` and `patients` say which
images belong together; `sources`, `summaries` and `shortcuts` what can be guessed without seeing the disease;
`oddities` which images look wrong. `findings` puts the results in words, and `output` writes the page and the draft
overrides. Runs use the same patients and shortcuts. Nothing here needs the train extra.
"""
