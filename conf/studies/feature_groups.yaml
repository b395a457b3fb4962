question: Which matters more, the history of the user and the ad, or the present context?
protocol: feature_groups
contextual:  # with no history, ids may be worth showing to the trees; validation rows decide
  trees.max_categories: 64
  trees.tuning: [{max_categories: 10000000}]
delays: [0, 2, 4, 6]
training_days: 2
claims:
  historical_beats_contextual:
    section: "5.3"
    says: Historical features beat contextual ones
    gain_of: historical
    against: contextual
    variants: "{} features"
    gain: 0.037
  context_helps_cold_start:
    section: "5.3"
    says: Context helps more on new users and ads than on known ones
    effect: cold_start
    figure: 4
    gain: 0.005
    margin: ours
    note: The paper gives no figure.
  context_needs_freshness:
    section: "5.3"
    says: A contextual model ages faster than a historical one
    effect: context_ageing
    figure: 3
    gain: 0.005
    margin: ours
    note: The paper gives no figure.
figures:
  - x: Features
    y: NE, relative to contextual features alone
    paper: {paper: [[all, 0.9565], [historical, 0.9632], [contextual, 1.0]]}
  - metric: historical_share
    x: Features, most gain first
    y: Share that is historical
    log_x: true
    paper: {paper: [[10, 1.0]]}
  - {metric: cost, x: Delay in days, y: Cost in NE of the delay}
  - {metric: gain, x: Test rows, y: Gain in NE from adding context}
