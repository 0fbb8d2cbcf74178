"""Starting a kernel and ending it: arguments in, cores and ranks, results out."""
