"""pytest's entry point. Every pytest run loads it, so it imports nothing until it is asked to."""
