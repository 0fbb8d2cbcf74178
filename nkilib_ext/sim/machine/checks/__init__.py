"""What is watched during a run: races, branches that differ, memory in use, and where undefined data came from."""
