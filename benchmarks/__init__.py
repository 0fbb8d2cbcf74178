"""The figures of docs/performance.md. The baselines are in ``nkilib_ext/cli/baselines.py``, for explain to use too."""
