# yaml-language-server: $schema=study.schema.json
title: Who uses modern prenatal care in rural Guatemala?
seed: 1
data:
  rows: ../data/prenatal/births.csv
  groups: ../data/prenatal/communities.csv
  group: community
  outcome: prenat
  event: Modern
  categorical:
    ethnicity: Ladino
    momEd: None
    husEd: None
    husEmpl: Unskilled
    TV: [None, not daily, daily]
  description: >-
    Each row is a mother’s first listed birth among those for which she sought prenatal care,
    and the outcome is whether that care was modern or traditional.
  credit: >-
    Rodríguez and Goldman (2001), through the R package mlmRev.
# The survey's `toilet` is left out, as its labels look swapped in mlmRev: 1,044 of 1,137 births to
# mothers with no schooling have a "Modern" one, against 48 of 180 with secondary education.
models:
  logistic:
    predictors: ethnicity + momEd + husEd + husEmpl + TV + pcInd81 + ssDist
  multilevel:
    predictors: ethnicity + momEd + husEd + husEmpl + TV
    varying: intercept
    group_predictors: pcInd81 + ssDist
  bbmarm:
    predictors: momEd + husEd + husEmpl + TV + pcInd81 + ssDist
    components: 2
    membership: {per: row, known: ethnicity}
  hibermimo:
    predictors: momEd + husEd + husEmpl + TV
    components: 2
    membership: {per: row, known: ethnicity}
    varying: all
    group_predictors: pcInd81 + ssDist
compare:
  labels: given # a mother's ethnicity is known before she seeks care
text:
  abstract: text/prenatal/abstract.md
  introduction: text/prenatal/introduction.md
  discussion: text/prenatal/discussion.md
  focus: {predictor: momEd}
  nouns:
    row: mother
    group: community
    event: used modern prenatal care
    outcome: modern care
  models: {logistic: single-level, multilevel: multilevel, bbmarm: BBMARM, hibermimo: Hibermimo}
  labels:
    ethnicity: {label: ethnicity, levels: {Indigenous: indigenous}}
    momEd:
      label: mother’s education
      levels: &schooling {None: none, Primary: primary, Secondary+: secondary or more}
    husEd:
      label: husband’s education
      levels: {<<: *schooling, Unknown: unknown}
    husEmpl:
      label: husband’s occupation
      levels:
        Unskilled: unskilled
        Skilled: skilled
        Professional: professional
        Agri (self): farming, own account
        Agri (empl): farm labour
    TV: {label: television viewing, levels: {None: none, not daily: less than daily, daily: daily}}
    pcInd81: {label: indigenous share of the community, per: 0.1}
    ssDist: distance to the nearest clinic
