"""The Snakemake run: its jobs, plan, provenance, resources and output files."""
