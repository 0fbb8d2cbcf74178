"""The machine that instructions run on: memory, views of it, cores, targets, and the record of a run."""
