"""From a file's bytes to a grey picture with bone bright.

`decode` is the way in. It recognises a file by the table in `formats` and hands it to that format's reader (`dicom`,
`png`, `jpeg`, `jpeg2000`, `tiff`, `pillow`, `nifti` or `video`), which yields a `raw_frame.RawFrame` for each frame.
`picture` then applies the transforms that `greyscale`, `shutters` and `sidecar` found in the header, as `options`
asks and `contrast` advises, through `lookup`. `damage` turns whatever goes wrong into one error.
"""
