"""The figures of docs/performance.md. The baselines are in ``nkilib_ext/catalog``, for explain to use too."""
