"""What every route is built from: the planner, staging, scratch, copies and prices."""
