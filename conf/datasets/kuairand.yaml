# KuaiRand-Pure: a short-video feed. On most screens a click means a valid play.
credit: KuaiRand-Pure (Gao et al., CIKM 2022), CC BY-SA 4.0
obtain: Run `leafclick download kuairand`.
download:
  url: https://zenodo.org/records/10439422/files/KuaiRand-Pure.tar.gz
  checksum: md5:0820331067a3784d9691136f772b35a7

files: [KuaiRand-Pure/data/log_standard_*_pure.csv]
side_tables:  # not video_features_statistic, which counts the plays that are to be predicted
  - {file: KuaiRand-Pure/data/user_features_pure.csv, key: user_id}
  - {file: KuaiRand-Pure/data/video_features_basic_pure.csv, key: video_id}
label: is_click
time: {column: time_ms, format: milliseconds, zone: Asia/Shanghai}

# Left out because they are known only after the impression: play_time_ms, long_view,
# profile_stay_time, comment_stay_time, is_like, is_follow, is_comment, is_forward, is_hate and
# is_profile_enter. date and hourmin repeat the time, and is_rand is 0 throughout the standard logs.
columns:
  user_id: categorical
  video_id: categorical
  tab: categorical
  duration_ms: count
  # The user
  user_active_degree: categorical
  is_lowactive_period: categorical
  is_live_streamer: categorical
  is_video_author: categorical
  follow_user_num: count
  follow_user_num_range: categorical
  fans_user_num: count
  fans_user_num_range: categorical
  friend_user_num: count
  friend_user_num_range: categorical
  register_days: count
  register_days_range: categorical
  onehot_feat0: categorical
  onehot_feat1: categorical
  onehot_feat2: categorical
  onehot_feat3: categorical
  onehot_feat4: categorical
  onehot_feat5: categorical
  onehot_feat6: categorical
  onehot_feat7: categorical
  onehot_feat8: categorical
  onehot_feat9: categorical
  onehot_feat10: categorical
  onehot_feat11: categorical
  onehot_feat12: categorical
  onehot_feat13: categorical
  onehot_feat14: categorical
  onehot_feat15: categorical
  onehot_feat16: categorical
  onehot_feat17: categorical
  # The video
  author_id: categorical
  video_type: categorical
  upload_dt: categorical
  upload_type: categorical
  visible_status: categorical
  video_duration: count
  server_width: numeric
  server_height: numeric
  music_id: categorical
  music_type: categorical
  tag: multi  # such as 12,65

entities: [user_id, video_id, author_id, tab, [user_id, tab], [video_id, tab], [user_id, tag]]
user: user_id
item: video_id
