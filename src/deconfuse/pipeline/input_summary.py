"""The result of the input checks. The workflow imports it at start-up, so it loads no numerical library."""

from pydantic import BaseModel


class InputSummary(BaseModel):
    """Sizes and checksums of the inputs, and the messages of the checks.

    Attributes
    ----------
    sources
        The number of rows in the catalogue.
    bands
        The number of photometric bands to fit.
    pixels
        The number of pixels in the largest map.
    tiles
        For each prior, the number of selected tiles that contain sources.
    crowding
        For each prior, the largest number of sources in one tile.
    checksums
        The SHA-256 digest of each input file, by path.
    notes
        Every message for the user, `warnings` included.
    warnings
        The messages about suspected problems that do not stop a run.
    """

    sources: int
    bands: int = 0
    pixels: int = 0
    tiles: dict[str, int] = {}
    crowding: dict[str, int] = {}
    checksums: dict[str, str] = {}
    notes: list[str] = []
    warnings: list[str] = []

    def add_warning(self, message: str) -> None:
        """Record a suspected problem in both `warnings` and `notes`."""
        self.warnings.append(message)
        self.notes.append(f"Warning: {message}")
