"""The MAGPHYS adapter."""
