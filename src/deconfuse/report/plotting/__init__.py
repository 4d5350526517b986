"""One module for each figure in the manifest. None reads a file.

`plot_<name>(figure_data, colours)` takes the `Findings.figure_data` of its analysis, and the colour of each method.
"""
