# Banner views of the Google Merchandise Store. The click rate drifts from 4% to 11%.
credit: derived from Google's obfuscated GA4 sample of the Google Merchandise Store
obtain: >
  Export the view_promotion events of BigQuery's ga4_obfuscated_sample_ecommerce with the columns
  that conf/datasets/store_promotions.yaml lists, and put them in the data folder as
  store-promotions/views.parquet.

files: [store-promotions/views.parquet]
label: clicked  # a select_promotion event followed in the same session, within the lag
time: {column: event_timestamp, format: microseconds, zone: UTC}
lag: 60s

columns:
  user_pseudo_id: categorical
  session_id: categorical
  session_number: count
  page: categorical
  device: categorical
  os: categorical
  browser: categorical
  language: categorical
  country: categorical
  region: categorical
  medium: categorical
  source: categorical

entities: [user_pseudo_id, session_id, page, [user_pseudo_id, page]]
user: user_pseudo_id
item: page
