# yaml-language-server: $schema=study.schema.json
title: Are there kinds of people in verbal aggression?
seed: 1
data:
  rows: ../data/aggression/answers.csv
  group: person
  outcome: aggressive
  event: Y
  categorical:
    behaviour: curse
    blame: other
    mode: want
  description: >-
    Each of 316 people answered 24 items about frustrating situations, and the outcome is whether
    they would perhaps or certainly react with verbal aggression.
  credit: >-
    De Boeck and Wilson (2004), through the R package lme4.
models:
  ml: &people
    predictors: behaviour + blame + mode
    components: [1, 2, 3, 4, 5]
    membership: {per: group}
    varying: intercept
    method: ml
  mcem-4:
    <<: *people
    components: 4
    method: mcem
  blame-slope:
    predictors: behaviour + blame + mode + (1 + blame | person)
    method: ml
  mode-slope:
    predictors: behaviour + blame + mode + (1 + mode | person)
    method: ml
text:
  abstract: text/aggression/abstract.md
  introduction: text/aggression/introduction.md
  discussion: text/aggression/discussion.md
  focus: {model: ml-4}
  nouns:
    row: answer
    group: [person, people]
    event: were aggressive
    outcome: an aggressive answer
  models:
    ml-1: one-class
    ml-2: two-class
    ml-3: three-class
    ml-4: four-class
    ml-5: five-class
    mcem-4: Monte Carlo
    blame-slope: varying-blame
    mode-slope: varying-mode
  labels:
    behaviour: {label: reaction, levels: {curse: cursing, scold: scolding, shout: shouting}}
    blame: {label: blame, levels: {other: another’s, self: one’s own}}
    mode: {label: mode, levels: {want: wanting, do: doing}}
