"""The graph: nodes, edges, op definitions and functions. It knows nothing of running."""
