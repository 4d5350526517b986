# The shallow list of Hurley et al. (2017), section 3.8. Layer this on config/hurley2017.yaml.
name: Hurley et al. (2017), shallow list
catalogue:
  filter: APPRSO_TOT_EXT < 19.8 or S250 > 15.48
results: results/hurley2017_shallow
