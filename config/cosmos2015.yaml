# The run of Pearson et al. (2017). docs/cosmos2015.md says where to get the files and what to expect.
name: COSMOS2015
catalogue:
  path: data/cosmos/COSMOS2015_Laigle+_v1.1.fits
  preset: cosmos2015
maps:
  - {band: spire_250, path: data/cosmos/COSMOS-Nest_image_250_SMAP_v6.0.fits}
  - {band: spire_350, path: data/cosmos/COSMOS-Nest_image_350_SMAP_v6.0.fits}
  - {band: spire_500, path: data/cosmos/COSMOS-Nest_image_500_SMAP_v6.0.fits}
priors: [flat, gaussian, learned] # the paper's two, and the one that we recommend
calibrate: false # the paper uses the nominal beams and the maps' own astrometry and errors
flux_prior:
  upper_bound: brightest_pixel
sed:
  conventions: cigale_0.9.0
  # templates: data/cigale/database_builder # the paper's own dust and AGN models
deblend:
  model_sizes: false # the paper fits every galaxy as a point source
  tiles: validation # `all` fits the whole field
validation:
  path: data/cosmos/alma.csv
external:
  - name: desphot # the catalogue's own SPIRE fluxes
    unit: mJy
    bands:
      - {band: spire_250, flux: FLUX_250, error: FLUXERRTOT_250}
      - {band: spire_350, flux: FLUX_350, error: FLUXERRTOT_350}
      - {band: spire_500, flux: FLUX_500, error: FLUXERRTOT_500}
results: results/cosmos2015
