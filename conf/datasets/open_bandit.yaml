# Open Bandit: a week of fashion recommendations on ZOZOTOWN, the men's campaign.
credit: Open Bandit Dataset (Saito et al., 2020; ZOZO)
obtain: >
  Download https://research.zozo.com/data_release/open_bandit_dataset.zip, and put one policy's
  men.csv and item_context.csv in the data folder under open-bandit/.

files: [open-bandit/men.csv*]
side_tables:
  - {file: open-bandit/item_context.csv, key: item_id}
label: click
time: {column: timestamp, zone: UTC}

# propensity_score describes the policy that chose the item, and is left out.
columns:
  item_id: categorical
  position: categorical
  user_feature_0: categorical
  user_feature_1: categorical
  user_feature_2: categorical
  user_feature_3: categorical
  item_feature_0: numeric
  item_feature_1: categorical
  item_feature_2: categorical
  item_feature_3: categorical
  user-item_affinity_0: numeric
  user-item_affinity_1: numeric
  user-item_affinity_2: numeric
  user-item_affinity_3: numeric
  user-item_affinity_4: numeric
  user-item_affinity_5: numeric
  user-item_affinity_6: numeric
  user-item_affinity_7: numeric
  user-item_affinity_8: numeric
  user-item_affinity_9: numeric
  user-item_affinity_10: numeric
  user-item_affinity_11: numeric
  user-item_affinity_12: numeric
  user-item_affinity_13: numeric
  user-item_affinity_14: numeric
  user-item_affinity_15: numeric
  user-item_affinity_16: numeric
  user-item_affinity_17: numeric
  user-item_affinity_18: numeric
  user-item_affinity_19: numeric
  user-item_affinity_20: numeric
  user-item_affinity_21: numeric
  user-item_affinity_22: numeric
  user-item_affinity_23: numeric
  user-item_affinity_24: numeric
  user-item_affinity_25: numeric
  user-item_affinity_26: numeric
  user-item_affinity_27: numeric
  user-item_affinity_28: numeric
  user-item_affinity_29: numeric
  user-item_affinity_30: numeric
  user-item_affinity_31: numeric
  user-item_affinity_32: numeric
  user-item_affinity_33: numeric

entities: [item_id, [item_id, position], [item_id, user_feature_0]]
item: item_id
