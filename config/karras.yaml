# yaml-language-server: $schema=study.schema.json
# The simulation study of Karras et al. The models below fit one of its data sets, and
# `reproduction` adds 1,000 replicates of each of three designs.
title: Monte Carlo EM for a mixture of logistic mixed models
seed: 1
reproduction: karras
data:
  rows: ../data/karras/visits.csv
  group: subject
  outcome: y
  description: >-
    Each of 100 subjects gives a yes/no answer at 10 visits, and belongs wholly to one of two
    components. Each component has a covariate of its own and a random intercept with mean zero.
  credit: simulated from the design of Karras, Karras, Avlonitis, Giannoukou and Sioutas.
models:
  one-component:
    predictors: 0 + x1 + x2
    varying: intercept
    method: ml
  ml: &mixture
    predictors: [0 + x1, 0 + x2]
    components: 2
    membership: {per: group}
    varying: intercept
    method: ml
  mcem:
    <<: *mixture
    method: mcem
compare:
  unit: group
text:
  introduction: text/karras/introduction.md
  discussion: text/karras/discussion.md
  nouns: {row: visit, group: subject, component: component, event: gave a yes, outcome: a yes}
  models: {one-component: one-component, ml: two-component, mcem: Monte Carlo}
  labels: {x1: covariate 1, x2: covariate 2}
