"""The two commands. Each parses its options, calls one function and prints.

`prep` is ``cxrprep`` and `train` is ``cxrtrain``. They share `common`, for options and errors, and `progress`.
Libraries are imported inside each command, so that ``--help`` is quick.
"""
