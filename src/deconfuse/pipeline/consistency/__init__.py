"""Statistical tests of whether the data agree with the config. Each stops a run only on positive evidence."""
