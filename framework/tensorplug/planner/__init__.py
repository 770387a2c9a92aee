"""From a body to plans: prepare, schedule, then for each stretch trace, rewrite, fuse and bind."""
