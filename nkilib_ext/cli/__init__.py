"""The ``nkilib-ext`` command."""
