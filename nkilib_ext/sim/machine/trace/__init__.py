"""The record of a run, which the profiler reads."""
