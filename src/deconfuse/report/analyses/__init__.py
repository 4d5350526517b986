"""One module for each analysis in the manifest. None imports matplotlib.

`run_analysis(results)` selects the inputs and writes the sentences. The `compute_*` functions take and return plain
data.
"""
