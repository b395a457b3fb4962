# A simulated ad log. Effects are sizes in log-odds; zero turns a mechanism off.
simulate:
  rows: 504000
  days: 14
  click_rate: 0.025       # on the first day
  heavy_tails: 1.2        # spread of log traffic across users, ads and sites
  daily_cycle: 0.6        # traffic at its peak and trough, against the mean
  churn: 0.8              # share of ads that run for about a week; half as many users are new
  user_effect: 0.6        # how readily a user clicks, overall and by topic
  ad_effect: 0.5          # an ad's appeal, part of it shared with its advertiser
  site_effect: 0.3
  position_effect: 0.5    # per unit of ln(position)
  device_effect: 0.2
  hour_effect: 0.15
  interactions: 0.3       # segment with topic, and device with format
  fatigue: 0.4            # per unit of ln(1 + times the user saw this ad today)
  drift: 0.08             # daily step in each ad's appeal; half of it for each site
  click_delay: 20         # median seconds from impression to click

label: click
time: {column: time, zone: UTC}
columns:
  user_id: categorical
  segment: categorical
  region: categorical
  ad_id: categorical
  advertiser_id: categorical
  topic: categorical
  format: categorical
  bid: numeric
  site_id: categorical
  device: categorical
  position: numeric
entities: [user_id, ad_id, advertiser_id, [user_id, ad_id], [segment, topic]]
user: user_id
item: ad_id
lag: 10m
