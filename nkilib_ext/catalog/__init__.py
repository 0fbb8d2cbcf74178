"""One entry for each primitive, shared by the command, the benchmark, the tests and the API page."""
