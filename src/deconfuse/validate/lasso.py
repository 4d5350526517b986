"""A baseline in the manner of DESPHOT (Roseboom et al. 2011): the non-negative weighted LASSO."""

import numpy as np
from scipy.sparse import csr_array, diags_array, vstack
from sklearn.linear_model import Lasso

_ACTIVATION_SNR = 2.0  # the signal-to-noise ratio above which a source's flux is non-zero


def fit_weighted_lasso(pointing: csr_array, data: np.ndarray, error: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return fluxes and errors for the pointing matrix [source, pixel], with a free background.

    A first fit penalises each flux in units of its noise. The second divides those penalties by the first
    fluxes (Zou 2006), which reduces the shrinkage of bright sources. Errors are from (AᵀN⁻¹A)⁻¹ over the active set.
    """
    pointing, inverse_variance = pointing.astype(float), error**-2.0
    flux_error = (pointing.power(2) @ inverse_variance) ** -0.5

    def fit_scaled_columns(scale: np.ndarray) -> np.ndarray:
        # scikit-learn has a single penalty, so per-source penalties are applied by scaling the columns.
        lasso = Lasso(_ACTIVATION_SNR / inverse_variance.sum(), positive=True, tol=1e-3, max_iter=20_000)
        return scale * lasso.fit((diags_array(scale) @ pointing).T, data, sample_weight=inverse_variance).coef_

    initial_flux = fit_scaled_columns(flux_error)
    flux = fit_scaled_columns(initial_flux / _ACTIVATION_SNR)
    active = np.flatnonzero(flux)
    design = csr_array(vstack([pointing[active], np.ones((1, len(data)))]))
    covariance = np.linalg.pinv((design @ diags_array(inverse_variance) @ design.T).toarray(), hermitian=True)
    flux_error[active] = np.sqrt(covariance.diagonal()[:-1])
    return flux, flux_error
