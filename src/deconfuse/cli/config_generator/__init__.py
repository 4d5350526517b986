"""Generation of a config from the user's files. Unknown values get a placeholder."""
