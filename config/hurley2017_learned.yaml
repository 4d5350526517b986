# deconfuse's defaults on either list of Hurley et al. (2017). Layer this last, and give it its own `results`.
priors: [learned]
calibrate: true
deblend:
  model_sizes: true
