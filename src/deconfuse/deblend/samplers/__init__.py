"""Samplers of the XID+ posterior."""
