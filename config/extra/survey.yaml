# yaml-language-server: $schema=../study.schema.json
title: Who in Canada would ban abortion?
seed: 1
data:
  rows: ../../data/survey/voters.csv
  outcome: ban
  weights: weight
  strata: province
  categorical:
    religion: [not, not very, somewhat, very]
    area: urban
  description: >-
    Each row is a respondent to the 2011 Canadian Election Study, which sampled each province
    separately, and the outcome is whether they thought that abortion should be banned.
  credit: >-
    the Canadian Election Study 2011, through the R package carData.
models:
  background:
    predictors: gender + degree + area
    method: ml
  religion:
    predictors: gender + degree + area + religion
    method: ml
text:
  introduction: ../text/survey/introduction.md
  discussion: ../text/survey/discussion.md
  focus: {predictor: religion}
  nouns: {row: respondent, event: would ban abortion, outcome: supporting a ban}
  models: {background: background, religion: full}
  labels:
    religion:
      label: religion
      levels:
        not: not important
        not very: not very important
        somewhat: somewhat important
        very: very important
    gender: {label: gender, levels: {Female: female, Male: male}}
    degree: {label: education, levels: {"no": below a degree, "yes": a university degree}}
    area: {label: place of residence, levels: {urban: urban, rural: rural}}
