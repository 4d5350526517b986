"""Column names and units of the de-blended catalogue."""

from collections.abc import Sequence

import pandas as pd
from astropy.table import Table

from deconfuse.core.bands import get_band_label
from deconfuse.core.tables import to_frame

# For each per-band quantity: the pattern of its column name, which follows HELP, and its unit.
BAND_COLUMNS = {
    "flux": ("F_{}", "mJy"),
    "upper": ("FErr_{}_u", "mJy"),
    "lower": ("FErr_{}_l", "mJy"),
    "error": ("FErr_{}", "mJy"),
    "background": ("Bkg_{}", "mJy/beam"),
    "confusion": ("Sig_conf_{}", "mJy/beam"),
    "rhat": ("Rhat_{}", None),
    "ess": ("n_eff_{}", None),
    "misfit": ("Pval_res_{}", None),
    "map_flux": ("F_map_{}", "mJy"),
    "map_error": ("FErr_map_{}", "mJy"),
    "detected": ("Detected_{}", None),
    "upper_limit": ("F_lim_{}", "mJy"),
    "radius": ("Radius_{}", "arcsec"),
    "flags": ("Flags_{}", None),
}


def get_column_name(quantity: str, band: str) -> str:
    """Return the catalogue's column name for `quantity`, a key of `BAND_COLUMNS`, in `band`."""
    pattern, _ = BAND_COLUMNS[quantity]
    return pattern.format(get_band_label(band) if quantity == "misfit" else band.upper())


def extract_fluxes(catalogue: Table, bands: Sequence[str], use_map_flux: bool = False) -> pd.DataFrame:
    """Return the columns `<band>` and `<band>_err`, in mJy: from ``F_map`` if `use_map_flux`, else from ``F``."""
    flux_quantity, error_quantity = ("map_flux", "map_error") if use_map_flux else ("flux", "error")
    output_names = {}
    for band in bands:
        output_names[get_column_name(flux_quantity, band)] = band
        output_names[get_column_name(error_quantity, band)] = f"{band}_err"
    return to_frame(catalogue, list(output_names)).rename(columns=output_names)
