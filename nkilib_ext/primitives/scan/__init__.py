"""Running sums, and their kin, across lanes."""
