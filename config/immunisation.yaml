# yaml-language-server: $schema=study.schema.json
title: Do families or communities decide whether a child is immunised?
seed: 1
data:
  rows: ../data/immunisation/children.csv
  group: community
  outcome: immunised
  categorical:
    age: under 2
    education: [none, primary, secondary]
    area: urban
  description: >-
    Each row is a Guatemalan child who had at least one immunisation, and the outcome is whether
    the child had the complete set.
  credit: >-
    Rodríguez and Goldman (2001), through the R package mlmRev.
models:
  logistic:
    predictors: age + education + worked + area + indigenous
    method: ml
  communities:
    predictors: age + education + worked + area + indigenous + (1 | community)
    method: ml
  three-level:
    predictors: age + education + worked + area + indigenous + (1 | community/mother)
    method: ml
text:
  abstract: text/immunisation/abstract.md
  introduction: text/immunisation/introduction.md
  discussion: text/immunisation/discussion.md
  nouns:
    row: [child, children]
    group: community
    event: were fully immunised
    outcome: full immunisation
  models: {logistic: single-level, communities: two-level, three-level: three-level}
  labels:
    age: {label: age, levels: {under 2: under 2}}
    education: {label: mother’s education, levels: {none: none, primary: primary, secondary: secondary}}
    worked: {label: mother’s work outside the home, levels: {"no": none, "yes": some}}
    area: {label: area, levels: {urban: urban, rural: rural}}
    indigenous: {label: indigenous share of the community, per: 0.1}
