name: hibermimo-peers
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.14.8
  - pip
  - r-base=4.5.3
  - r-brms=2.23.0
  - r-coda=0.19_4.1
  - r-flexmix=2.3_20
  - r-glmmtmb=1.1.14
  - r-jsonlite=2.0.0
  - r-lme4=2.0_6
  - r-marginaleffects=0.32.0
  - r-modelsummary=2.6.0
  - pip:
      - pymc==6.5.2
      - pytensor==3.4.1
      - nutpie==0.16.11
      - numpyro==0.23.0
      - jax==0.12.2
      - arviz==1.4.0
      - walnutpie==0.0.3
      - gpboost==1.8.0
      - stepmix==3.0.0
