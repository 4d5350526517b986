"""The accuracy of de-blended fluxes against the truth of simulated fields, pooled over seeds."""

import argparse
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from tempfile import TemporaryDirectory

import pandas as pd

from deconfuse import Field
from deconfuse.core.bands import SPIRE_BANDS
from deconfuse.core.catalogue_schema import get_column_name
from deconfuse.core.tables import to_frame
from deconfuse.simulate import Scenario, config, simulate
from deconfuse.validate.truth import compute_scores

FIELD_OPTIONS = {
    "plain": {},
    "excess": {"infrared_excess": 3},
    "blackbody": {"dust": "blackbody"},
    "agn": {"agn": 0.2},
    "outliers": {"outliers": 0.15},
    "wings": {"wings": True},
    "cirrus": {"cirrus": 5},
    "shallow": {"noise": 3},
    "offset": {"offset": (2.4, -1.8)},  # 3″ in total
    "resampled": {"resampling": 2},
    "resolved": {"resolved": 0.1},
    "optical": {"bands": 5},
    "positions": {"bands": 0},
    "dense": {"density": 167},
    "six_maps": {"maps": ("mips_24", "pacs_100", "pacs_160", *SPIRE_BANDS)},
}
QUANTITIES = ("flux", "lower", "upper", "map_flux", "map_error")
MIN_DETECTED_FLUX = 3  # mJy
MIN_OUTLIER_Z_SCORE = 5


def deblend_field(name, seed, side, priors):
    """Return a row per scored source, SPIRE band and prior, with `truth` and the `QUANTITIES` in mJy."""
    scenario = Scenario(seed=seed, side=side, **FIELD_OPTIONS[name])
    mock_field = simulate(scenario)
    truth = to_frame(mock_field.truth).query("scored").set_index("id")
    tables = []
    with TemporaryDirectory() as directory:
        mock_field.write(directory)
        field = Field(config(scenario, directory))
        predictions = field.predict() if scenario.bands else None
        for prior in priors:
            catalogue = to_frame(field.deblend(prior, predictions).catalogue).set_index("id").loc[truth.index]
            for band in SPIRE_BANDS:
                table = pd.DataFrame({quantity: catalogue[get_column_name(quantity, band)] for quantity in QUANTITIES})
                tables.append(table.assign(truth=truth[band], field=name, prior=prior, band=band))
    return pd.concat(tables)


def compute_metrics(rows):
    """Return the accuracy of one prior in one band."""
    detected = rows[rows["flux"] > MIN_DETECTED_FLUX]
    map_z_score = (rows["map_flux"] - rows["truth"]).abs() / rows["map_error"]
    return pd.Series(
        {
            **compute_scores(rows["flux"], rows["lower"], rows["upper"], rows["truth"]),
            "detected": len(detected),
            "detected_coverage": detected["truth"].between(detected["lower"], detected["upper"]).mean(),
            "map_coverage": (map_z_score < 1).mean(),
            "map_outliers_per_10000": 1e4 * (map_z_score > MIN_OUTLIER_Z_SCORE).mean(),
        }
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fields", nargs="+", choices=FIELD_OPTIONS, default=list(FIELD_OPTIONS))
    parser.add_argument("--priors", nargs="+", choices=["flat", "gaussian", "learned"], default=["learned"])
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--side", type=float, default=8, help="The side of each field, in arcminutes.")
    parser.add_argument("--cores", type=int, default=2)
    options = parser.parse_args()
    with ProcessPoolExecutor(options.cores) as pool:
        futures = {}
        for name, seed in product(options.fields, options.seeds):
            has_photometry = Scenario(**FIELD_OPTIONS[name]).bands > 0
            if priors := [prior for prior in options.priors if has_photometry or prior != "gaussian"]:
                futures.setdefault(name, []).append(pool.submit(deblend_field, name, seed, options.side, priors))
        for field_futures in futures.values():
            rows = pd.concat([future.result() for future in field_futures], ignore_index=True)
            print(rows.groupby(["field", "prior", "band"]).apply(compute_metrics).round(3).to_string(), flush=True)


if __name__ == "__main__":
    main()
