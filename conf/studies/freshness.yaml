question: What does a model lose with each day since it was trained?
protocol: freshness
delays: [0, 1, 2, 3, 4, 5, 6]  # days from the last training row to the first test row
training_days: 2
alphas: [0.0001, 0.0003, 0.001, 0.003, 0.01]  # for the online layer
claims:
  fresh_beats_stale:
    section: "3.2"
    says: Retraining daily beats retraining weekly
    effect: ageing
    gain: 0.01
    figure: 2
figures:
  - x: Delay in days
    y: NE, relative to the stalest hybrid
    paper: {"paper, approximate": [[0, 0.99], [6, 1.0]]}
  - {metric: cost, x: Delay in days, y: Cost in NE of the delay}
