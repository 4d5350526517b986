// The XID+ model for any number of bands: map = pointing * flux + background + noise, with the fluxes in mJy and the
// maps in mJy/beam. Flux vectors are ordered by band, then by source. The background is marginalised analytically,
// which allows longer steps, and is drawn afterwards from its conditional distribution.
data {
  int<lower=0> source_count;
  int<lower=1> band_count;
  array[band_count + 1] int band_offsets;  // band b has the pixels band_offsets[b] + 1 to band_offsets[b + 1]
  vector[band_offsets[band_count + 1]] observed;
  vector[band_offsets[band_count + 1]] instrument_variance;

  // The pointing matrix in CSR format, with one row per pixel.
  int nonzero_count;
  vector[nonzero_count] pointing_values;
  array[nonzero_count] int pointing_columns;
  array[band_offsets[band_count + 1] + 1] int pointing_row_starts;

  vector[band_count] background_mean;
  vector[band_count] background_sigma;
  vector[band_count] confusion_scale;
  vector[band_count] confusion_limit;

  // If component_count is 0, each flux has a truncated Gaussian prior. A flat prior has prior_precision 0.
  int<lower=0> component_count;
  int<lower=0, upper=1> is_logarithmic;  // whether that density is divided by the flux
  vector[component_count ? 0 : source_count * band_count] lower_bound;
  vector[component_count ? 0 : source_count * band_count] upper_bound;
  vector[component_count ? 0 : source_count * band_count] prior_mean;
  vector[component_count ? 0 : source_count * band_count] prior_precision;

  // Otherwise, the log fluxes of each source have a Gaussian mixture prior.
  array[component_count] vector[source_count] log_peak_density;
  array[component_count, band_count] vector[source_count] component_mean;
  array[component_count, band_count, band_count] vector[source_count] inverse_cholesky;  // lower triangular
}
transformed data {
  int pixel_count = band_offsets[band_count + 1];
  int flux_count = source_count * band_count;
  int has_gaussian_prior = component_count == 0 && sum(prior_precision) > 0;
}
parameters {
  vector<lower=lower_bound, upper=upper_bound>[component_count ? 0 : flux_count] bounded_flux;
  vector[component_count ? flux_count : 0] log_flux;
  vector<lower=0, upper=confusion_limit>[band_count] confusion;
}
transformed parameters {
  vector[flux_count] flux = append_row(bounded_flux, exp(log_flux));  // one of the two is empty
  vector[band_count] background_conditional_mean;
  vector[band_count] background_precision;
  real log_likelihood = 0;
  {
    vector[pixel_count] source_residual = observed;
    if (nonzero_count) {
      source_residual -= csr_matrix_times_vector(pixel_count, flux_count, pointing_values, pointing_columns,
                                                 pointing_row_starts, flux);
    }
    for (b in 1:band_count) {
      int first_pixel = band_offsets[b] + 1;
      int band_size = band_offsets[b + 1] - band_offsets[b];
      vector[band_size] residual = segment(source_residual, first_pixel, band_size) - background_mean[b];
      vector[band_size] weight = inv(segment(instrument_variance, first_pixel, band_size) + square(confusion[b]));
      real weighted_sum = dot_product(weight, residual);
      background_precision[b] = sum(weight) + inv_square(background_sigma[b]);
      background_conditional_mean[b] = background_mean[b] + weighted_sum / background_precision[b];
      log_likelihood += 0.5 * (sum(log(weight)) - dot_product(weight, square(residual))
                               + square(weighted_sum) / background_precision[b] - log(background_precision[b]));
    }
  }
}
model {
  target += log_likelihood;
  confusion ~ cauchy(0, confusion_scale);
  if (has_gaussian_prior) target += -0.5 * dot_product(prior_precision, square(bounded_flux - prior_mean));
  if (is_logarithmic) target += -sum(log(bounded_flux));
  if (component_count) {
    vector[source_count] log_mixture_density = rep_vector(-1e30, source_count);
    for (k in 1:component_count) {
      vector[source_count] log_density = log_peak_density[k];
      for (a in 1:band_count) {
        vector[source_count] whitened = rep_vector(0, source_count);
        for (b in 1:a) {
          whitened += inverse_cholesky[k, a, b]
                      .* (segment(log_flux, (b - 1) * source_count + 1, source_count) - component_mean[k, b]);
        }
        log_density -= 0.5 * square(whitened);
      }
      log_mixture_density = log_sum_exp(log_mixture_density, log_density);
    }
    target += sum(log_mixture_density);
  }
}
generated quantities {
  array[band_count] real background = normal_rng(background_conditional_mean, inv_sqrt(background_precision));
}
