"""The functions that the rules call: files in, files out, over `deconfuse.pipeline`.

The Snakefile imports these modules, so each function imports the numerical code that it needs in its own body. A job's
code digest covers everything that its module imports, so jobs that share a module run again together.

To add a job, decorate its function with `define_job`, add it to the `upstream` of the jobs that read its outputs, and
write its rule in ``workflow/rules``.
"""
