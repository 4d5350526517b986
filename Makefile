PYTHON ?= python3
CONDA ?= $(shell command -v micromamba || command -v mamba || command -v conda)
INSTALLED = .venv/installed
LOWEST = .venv-lowest

export PATH := $(CURDIR)/.venv/bin:$(PATH)

.PHONY: demo test test-slow test-lowest lint stan bench

demo: $(INSTALLED)
	.venv/bin/snakemake --cores all

test: $(INSTALLED)
	.venv/bin/pytest -n 2 --dist loadgroup -m "not slow"

test-slow: $(INSTALLED)
	.venv/bin/pytest -n 2 --dist loadgroup -m slow

# The whole suite on the lower bounds of pyproject.toml. It needs uv, and CI does not run it.
test-lowest:
	uv venv --clear --python 3.11 $(LOWEST)
	uv pip compile --quiet --python $(LOWEST) --resolution lowest-direct --extra cluster pyproject.toml -o $(LOWEST)/pins.txt
	uv pip install --python $(LOWEST) --requirement $(LOWEST)/pins.txt --editable ".[dev]"
	PATH="$(CURDIR)/$(LOWEST)/bin:$$PATH" $(LOWEST)/bin/pytest -n 2 --dist loadgroup

lint: $(INSTALLED)
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

stan: $(INSTALLED) .cmdstan/bin/cmdstan/makefile

bench: $(INSTALLED)
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 .venv/bin/python benchmarks/run.py

# Byte-compiled, since every job of the workflow starts a new interpreter.
$(INSTALLED): requirements.txt pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(0 if sys.version_info >= (3, 11) else "Python 3.11 or later is needed. Name one, as in: make PYTHON=python3.12")'
	test -x .venv/bin/pip || $(PYTHON) -m venv .venv
	.venv/bin/python -m pip install --quiet --compile --no-deps --requirement requirements.txt --editable .
	.venv/bin/python -m compileall -q src
	touch $@

.cmdstan/bin/cmdstan/makefile:
	@test -n "$(CONDA)" || { echo "CmdStan comes from conda-forge, so this needs micromamba, mamba or conda on PATH. For a CmdStan of your own, set CMDSTAN to its directory instead." >&2; exit 1; }
	"$(CONDA)" create --yes --quiet --prefix "$(CURDIR)/.cmdstan" --override-channels --channel conda-forge cmdstan=2.39
