"""Moves whose lanes are known only when the kernel runs, and the ranks that say where a lane should go."""
