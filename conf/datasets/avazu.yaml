# Avazu: ten days of mobile ads. Times are whole hours, so history starts an hour back.
credit: Avazu Click-Through Rate Prediction (Kaggle, 2014)
obtain: >
  Log in at https://www.kaggle.com/c/avazu-ctr-prediction, download train.gz, and put it in the
  data folder as avazu/train.gz.

files: [avazu/train*]
label: click
time: {column: hour, format: "%y%m%d%H", zone: UTC}

# id is a row id. The C columns are categories that look like numbers.
columns:
  C1: categorical
  banner_pos: categorical
  site_id: categorical
  site_domain: categorical
  site_category: categorical
  app_id: categorical
  app_domain: categorical
  app_category: categorical
  device_id: categorical
  device_ip: categorical
  device_model: categorical
  device_type: categorical
  device_conn_type: categorical
  C14: categorical
  C15: categorical
  C16: categorical
  C17: categorical
  C18: categorical
  C19: categorical
  C20: categorical
  C21: categorical
missing_in:
  device_id: [a99f214a]  # a placeholder, on most rows

entities: [device_ip, device_id, C14, site_id, app_id, [device_ip, C14], [site_id, C14]]
user: device_ip  # the nearest thing to a user that every row has
item: C14  # undocumented; the finest of the columns that describe the ad
