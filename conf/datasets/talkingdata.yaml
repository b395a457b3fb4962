# TalkingData: four days of mobile ad clicks, labelled by whether the app was then installed.
credit: TalkingData AdTracking Fraud Detection Challenge (Kaggle, 2018)
obtain: >
  Log in at https://www.kaggle.com/c/talkingdata-adtracking-fraud-detection, download
  train_sample.csv, and put it in the data folder under talkingdata/. If your copy's times start
  with the year, set time.format to iso.

files: [talkingdata/train_sample.csv*]
label: is_attributed
time: {column: click_time, format: "%m/%d/%Y %H:%M", zone: UTC}
lag: 13h  # the longest wait for an install in the sample

# attributed_time is the time of the install, so it gives the label away.
columns:
  ip: categorical
  app: categorical
  device: categorical
  os: categorical
  channel: categorical

entities: [ip, app, channel, [ip, app], [app, channel]]
user: ip  # the nearest thing to a user
item: app
