# The programs that the papers used, in place of the built-in engines. Layer this on your own config:
#   deconfuse run --cores 8 --configfile config.yaml config/papers_engines.yaml
# docs/pcigale.md says how to install CIGALE, and `make stan` installs CmdStan.
priors: [flat, gaussian, learned]
calibrate: false # the papers use the nominal beams and the maps' own astrometry and errors
sed:
  engine: pcigale
deblend:
  engine: stan
  model_sizes: false # XID+ fits every galaxy as a point source
