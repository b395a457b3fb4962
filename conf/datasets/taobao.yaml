# Taobao: eight days of display ads.
credit: Ad Display/Click Data on Taobao.com (Alibaba, Tianchi dataset 56)
obtain: >
  Log in at https://tianchi.aliyun.com/dataset/56, and put raw_sample.csv, ad_feature.csv and
  user_profile.csv in the data folder under taobao/.

files: [taobao/raw_sample.csv]
side_tables:
  - {file: taobao/ad_feature.csv, key: adgroup_id}
  - {file: taobao/user_profile.csv, key: user, own_key: userid}  # some users have no profile
label: clk
time: {column: time_stamp, format: seconds, zone: Asia/Shanghai}

# nonclk is the label's opposite, and is left out.
columns:
  user: categorical
  adgroup_id: categorical
  pid: categorical
  cate_id: categorical
  campaign_id: categorical
  customer: categorical
  brand: categorical
  price: count
  cms_segid: categorical
  cms_group_id: categorical
  final_gender_code: categorical
  age_level: categorical
  pvalue_level: categorical
  shopping_level: categorical
  occupation: categorical
  new_user_class_level: categorical
missing: ["NULL"]

entities: [user, adgroup_id, campaign_id, cate_id, [user, cate_id], [user, brand]]
user: user
item: adgroup_id
