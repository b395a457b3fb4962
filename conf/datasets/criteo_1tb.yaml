# Criteo's terabyte log: 24 days, as Parquet folders like day=2015-02-15 or as the older day_0.gz
# to day_23.gz. A row's time is the day in its path.
credit: Criteo 1TB Click Logs (Criteo AI Lab), CC BY-NC-SA 4.0
obtain: >
  Download some or all days from https://huggingface.co/datasets/criteo/CriteoClickLogs,
  and put them in the data folder under criteo_1tb/.

files: ["criteo_1tb/**/day[_=]*"]
read:
  delimiter: "\t"
  names: [label, I1, I2, I3, I4, I5, I6, I7, I8, I9, I10, I11, I12, I13,
          C1, C2, C3, C4, C5, C6, C7, C8, C9, C10, C11, C12, C13,
          C14, C15, C16, C17, C18, C19, C20, C21, C22, C23, C24, C25, C26]
  aliases: {
    integer_feature_1: I1, integer_feature_2: I2, integer_feature_3: I3,
    integer_feature_4: I4, integer_feature_5: I5, integer_feature_6: I6,
    integer_feature_7: I7, integer_feature_8: I8, integer_feature_9: I9,
    integer_feature_10: I10, integer_feature_11: I11, integer_feature_12: I12,
    integer_feature_13: I13, categorical_feature_1: C1, categorical_feature_2: C2,
    categorical_feature_3: C3, categorical_feature_4: C4, categorical_feature_5: C5,
    categorical_feature_6: C6, categorical_feature_7: C7, categorical_feature_8: C8,
    categorical_feature_9: C9, categorical_feature_10: C10, categorical_feature_11: C11,
    categorical_feature_12: C12, categorical_feature_13: C13, categorical_feature_14: C14,
    categorical_feature_15: C15, categorical_feature_16: C16, categorical_feature_17: C17,
    categorical_feature_18: C18, categorical_feature_19: C19, categorical_feature_20: C20,
    categorical_feature_21: C21, categorical_feature_22: C22, categorical_feature_23: C23,
    categorical_feature_24: C24, categorical_feature_25: C25, categorical_feature_26: C26,
  }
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
