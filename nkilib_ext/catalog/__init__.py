"""One entry for each function of the library, shared by the command, the benchmark, the tests and the API page."""
