"""The figures, tables, summary and HTML page of a finished run. `manifest` lists the analyses."""
