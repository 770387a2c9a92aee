"""Running schedules: finding the plan for each stretch, iterating frames, calling functions."""
