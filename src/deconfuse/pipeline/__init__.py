"""The stages of a run, in memory. The API and the workflow both call these."""
