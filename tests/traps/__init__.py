"""Small models and data that tempt a default run to publish a wrong result.

A trap takes a random generator, writes its float model into the current folder, quantizes it
with default settings, and asserts that the published file is right on fresh inputs.
"""
