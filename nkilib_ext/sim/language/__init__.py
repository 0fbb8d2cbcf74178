"""The functions of ``nki.language``: thin wrappers that allocate a result and issue instructions."""
