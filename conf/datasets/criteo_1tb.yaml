# Criteo's terabyte log: 24 days, one file each. A row's time is the day in its file's name.
credit: Criteo 1TB Click Logs (Criteo AI Lab)
obtain: >
  Download some or all of day_0.gz to day_23.gz from Criteo AI Lab (https://ailab.criteo.com),
  and put them in the data folder under criteo_1tb/.

files: [criteo_1tb/day_*]
read:
  delimiter: "\t"
  names: [label, I1, I2, I3, I4, I5, I6, I7, I8, I9, I10, I11, I12, I13,
          C1, C2, C3, C4, C5, C6, C7, C8, C9, C10, C11, C12, C13,
          C14, C15, C16, C17, C18, C19, C20, C21, C22, C23, C24, C25, C26]
label: label
time: {column: day, format: days, from_path: 'day_(\d+)'}

columns:
  I1: count
  I2: count
  I3: count
  I4: count
  I5: count
  I6: count
  I7: count
  I8: count
  I9: count
  I10: count
  I11: count
  I12: count
  I13: count
  C1: categorical
  C2: categorical
  C3: categorical
  C4: categorical
  C5: categorical
  C6: categorical
  C7: categorical
  C8: categorical
  C9: categorical
  C10: categorical
  C11: categorical
  C12: categorical
  C13: categorical
  C14: categorical
  C15: categorical
  C16: categorical
  C17: categorical
  C18: categorical
  C19: categorical
  C20: categorical
  C21: categorical
  C22: categorical
  C23: categorical
  C24: categorical
  C25: categorical
  C26: categorical

# The columns are anonymous, so none is named as the user or the ad.
entities: [C1, C2, C3, C11, [C2, C3]]
