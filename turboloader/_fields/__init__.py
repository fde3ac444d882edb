"""The fields of a sample, with one file for each kind: array, image, boxes and so on.

A source stores a `Column` for each name. A field says how that column is to be read. Start with
`base.py`, which describes what a new kind of field must provide.
"""
