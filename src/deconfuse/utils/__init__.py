"""General utilities with no astronomy in them."""
