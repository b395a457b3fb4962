# A simulated news site. Effects are sizes in log-odds; zero turns a mechanism off.
simulate:
  kind: news
  rows: 400000            # about: slates of 5 to 100 are never cut
  days: 14
  click_rate: 0.08        # on the first day
  heavy_tails: 1.0        # spread of log traffic across users and articles
  daily_cycle: 0.6        # traffic at its peak and trough, against the mean
  turnover: 0.25          # fall in an article's log traffic for each hour of its age
  curation: 0.4           # correlation of an article's prominence with its appeal
  user_effect: 0.4        # how readily a user clicks
  taste_effect: 0.6       # a user's liking for each topic
  article_effect: 0.7     # an article's appeal
  age_effect: 0.3         # per unit of ln(1 + the article's age in hours)
  position_effect: 0.4    # per unit of ln(position)
  size_effect: 0.4        # per unit of ln(the slate's size)
  fatigue: 0.7            # per unit of ln(1 + times the user saw this article before)

label: click
time: {column: time, zone: UTC}
slate: slate_id
position: position
columns:
  user_id: categorical
  session_id: categorical
  device: categorical
  article_id: categorical
  topic: categorical
entities: [user_id, article_id, topic, [user_id, article_id], [session_id, article_id], [user_id, topic]]
user: user_id
item: article_id
lag: 1m
