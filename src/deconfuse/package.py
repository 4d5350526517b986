"""Locations of the files that ship with the package."""

from pathlib import Path

PACKAGE_DIRECTORY = Path(__file__).parent
# The workflow's directory: inside the package in a wheel, and the repository root in a checkout.
BUNDLED = PACKAGE_DIRECTORY / "bundled" if (PACKAGE_DIRECTORY / "bundled").is_dir() else PACKAGE_DIRECTORY.parents[1]
