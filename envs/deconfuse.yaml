# The pinned dependencies. The workflow sets the variable, and adds the package itself to each job's path.
channels: [conda-forge]
dependencies:
  - python=3.11
  - pip
  - pip:
      - --requirement "${DECONFUSE_REQUIREMENTS}"
