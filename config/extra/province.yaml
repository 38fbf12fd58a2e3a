# yaml-language-server: $schema=../study.schema.json
# Where Hibermimo should win: 21,000 simulated applicants in 38 districts that really differ.
title: The hierarchical Bernoulli mixture model where districts differ
seed: 1
reproduction: bidikmisi
data:
  rows: ../../data/province/applicants.csv
  groups: ../../data/province/districts.csv
  group: district
  outcome: accepted
  description: >-
    Each row is an applicant for a scholarship in one of 38 districts, and the outcome is whether
    the application was accepted.
  credit: >-
    the variables and models follow Suryaningtyas, Iriawan, Kuswanto and Zain (2021),
    Symmetry 13, 2404.
  glossary:
    condition: the mixture component that the applicant was assigned to
    father_job: X1, father's job
    mother_job: X2, mother's job
    father_education: X3, father's education
    mother_education: X4, mother's education
    home: X5, tenure of the family's home
    land_area: X6, area of the home's land
    floor_area: X7, area of the building
    toilet: X8, toilet and washing facilities
    water: X9, source of water
    household_size: X10, people in the household
    city_distance: X11, distance to the city
    rank_4: X12, class rank in the fourth semester
    rank_5: X13, class rank in the fifth semester
    poverty: W1, people in poverty, %
    school_years: W2, mean length of schooling
    out_of_school: W3, people aged 19 to 24 not in education, %
    poor_roof: W4, households with a roof of asbestos, zinc, wood or thatch, %
    wooden_walls: W5, households with wooden walls, %
    subsidies: W6, households that receive subsidies, %
    student_aid: W7, households that receive aid for poor high-school students, %
    internet: W8, households that used the internet in the last three months, %
models:
  bbmarm:
    predictors: >-
      father_job + mother_job + father_education + mother_education + home + land_area
      + floor_area + toilet + water + scale(household_size) + scale(city_distance)
      + scale(rank_4) + scale(rank_5) + scale(poverty) + scale(school_years)
      + scale(out_of_school) + scale(poor_roof) + scale(wooden_walls) + scale(subsidies)
      + scale(student_aid) + scale(internet)
    components: 2
    membership: {per: row, known: condition}
  # With the default priors, whose scales are learned from the data.
  hibermimo:
    predictors: >-
      father_job + mother_job + father_education + mother_education + home + land_area
      + floor_area + toilet + water + scale(household_size) + scale(city_distance)
      + scale(rank_4) + scale(rank_5)
    components: 2
    membership: {per: row, known: condition}
    varying: all
    group_predictors: >-
      scale(poverty) + scale(school_years) + scale(out_of_school) + scale(poor_roof)
      + scale(wooden_walls) + scale(subsidies) + scale(student_aid) + scale(internet)
text:
  introduction: ../text/province/introduction.md
  discussion: ../text/province/discussion.md
  models: {bbmarm: BBMARM, hibermimo: Hibermimo}
  nouns: {row: applicant, group: district, component: component, event: were accepted, outcome: acceptance}
  labels:
    father_job: father’s job
    mother_job: mother’s job
    father_education: father’s education
    mother_education: mother’s education
    home: tenure of the home
    land_area: area of the land
    floor_area: area of the building
    toilet: toilet
    water: source of water
    household_size: household size
    city_distance: distance to the city
    rank_4: fourth-semester rank
    rank_5: fifth-semester rank
    poverty: {label: poverty rate, unit: "%"}
    school_years: mean schooling
    out_of_school: {label: young adults out of school, unit: "%"}
    poor_roof: {label: homes with a poor roof, unit: "%"}
    wooden_walls: {label: homes with wooden walls, unit: "%"}
    subsidies: {label: households with subsidies, unit: "%"}
    student_aid: {label: households with student aid, unit: "%"}
    internet: {label: households online, unit: "%"}
    condition: assignment
