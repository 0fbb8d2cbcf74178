"""Broadcasts, shuffles and other moves whose pattern is known at trace time."""
