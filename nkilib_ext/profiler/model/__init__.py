"""The cost model: what each instruction costs, what it must wait for, and so when it runs."""
