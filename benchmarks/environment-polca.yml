# conda-forge has poLCA only for an R that is too old for the other peers.
name: hibermimo-polca
channels:
  - conda-forge
  - nodefaults
dependencies:
  - r-base=4.3.3
  - r-polca=1.6.0.1
