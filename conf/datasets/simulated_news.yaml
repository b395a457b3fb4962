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
  tag_effect: 0.4         # a user's liking for an article's tags
  word_effect: 0.4        # the part of an article's appeal that comes from its title's words
  article_effect: 0.7     # the rest of its appeal
  age_effect: 0.3         # per unit of ln(1 + the article's age in hours)
  position_effect: 0.4    # per unit of ln(position)
  size_effect: 0.4        # per unit of ln(the slate's size)
  fatigue: 0.7            # per unit of ln(1 + times the user saw this article before)
  read_effect: 1.5        # against an article that the user has clicked before
  reading_list: 30        # how many of a user's last clicks the log lists in read_before
  item_table: true        # write articles.parquet: article_id, topic, tags, title, published

side_tables: [{file: articles.parquet, key: article_id}]
label: click
time: {column: time, zone: UTC}
slate: slate_id
position: position
columns:
  user_id: categorical
  session_id: categorical
  device: categorical
  article_id: categorical
  # From the side table
  topic: categorical
  tags: multi
  title: text
  published: timestamp
matches: [[article_id, read_before]]
entities:
  - user_id
  - article_id
  - topic
  - [user_id, article_id]
  - [session_id, article_id]
  - [user_id, topic]
  - [user_id, tags]
user: user_id
item: article_id
lag: 1m
