# Criteo's attribution data: five of its anonymized categories. Row order stands in for time.
credit: Criteo Attribution Modeling for Bidding Dataset (Diemert et al., 2017), CC BY-NC-SA 4.0
obtain: >
  Get the dataset from Criteo AI Lab, and put a sample of its rows, in their order, in the data
  folder as criteo-attribution/sample.parquet.

files: [criteo-attribution/sample.parquet]
label: click

columns:
  cat1: categorical
  cat4: categorical
  cat6: categorical
  cat8: categorical
  cat9: categorical

entities: [cat1, cat4, cat6, cat8, cat9]
