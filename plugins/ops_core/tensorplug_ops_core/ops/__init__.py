"""One module for each family of ops. Every module here is registered."""
