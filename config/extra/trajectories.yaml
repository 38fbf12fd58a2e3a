# yaml-language-server: $schema=../study.schema.json
title: Do young men follow distinct paths into and out of trade unions?
seed: 1
data:
  rows: ../../data/trajectories/years.csv
  group: man
  outcome: union
  description: >-
    Each of 545 young men in the United States was interviewed every year from 1980 to 1987, and
    the outcome is whether a union set his wage.
  credit: >-
    Vella and Verbeek (1998), through the R package wooldridge.
models:
  classes:
    predictors: years
    components: [2, 3, 4]
    membership: {per: group}
    method: ml
  growth:
    predictors: years + (1 + years | man)
    components: [1, 2]
    membership: {per: group}
    shared: sigma
    method: ml
text:
  abstract: ../text/trajectories/abstract.md
  introduction: ../text/trajectories/introduction.md
  discussion: ../text/trajectories/discussion.md
  nouns: {row: yearly record, group: [man, men], event: had a union wage, outcome: a union wage}
  models:
    classes-2: two-class
    classes-3: three-class
    classes-4: four-class
    growth-1: individual-paths
    growth-2: growth-mixture
  labels:
    years: {label: time since 1980, unit: years}
