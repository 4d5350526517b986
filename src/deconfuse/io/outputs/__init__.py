"""Writers and readers of results and intermediate files."""
