# The test of Hurley et al. (2017), sections 3.1 to 3.7, by their method. docs/hurley2017.md says where to get the files.
name: Hurley et al. (2017)
catalogue:
  path: &catalogue data/hurley2017/lacey_07012015_MillGas.ALLVOLS_cat_PSW_COSMOS_test.fits
  filter: S100 > 0.05 # mJy
maps:
  - band: spire_250
    path: data/hurley2017/cosmos_itermap_lacey_07012015_simulated_observation_w_noise_PSW_hipe.fits.gz
  - band: spire_350
    path: data/hurley2017/cosmos_itermap_lacey_07012015_simulated_observation_w_noise_PMW_hipe.fits.gz
  - band: spire_500
    path: data/hurley2017/cosmos_itermap_lacey_07012015_simulated_observation_w_noise_PLW_hipe.fits.gz
priors: [flat] # `gaussian` needs photometry, and their test uses only positions
calibrate: false
deblend:
  model_sizes: false
flux_prior:
  upper_bound: 1000 # mJy, as in their section 2
truth:
  path: *catalogue
  columns: {spire_250: S250, spire_350: S350, spire_500: S500}
results: results/hurley2017
