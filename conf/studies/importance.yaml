question: How few features carry the model?
protocol: importance
top: [5, 10, 20, 50, 100, 200, 400]
refits: 4  # on random halves of the rows, for the interval of the top ten's share
claims:
  importance_concentrated:
    section: "5.2"
    says: The top ten features hold at least 40% of the split gain
    effect: top_share
    paper: 0.5
    at_least: 0.4
    margin: ours
    note: The paper found about half.
figures:
  - metric: cumulative_gain
    x: "Features, most gain first"
    y: Cumulative share of split gain
    log_x: true
    paper: {"paper, approximate": [[10, 0.5], [100, 0.99]]}
  - x: Top features kept
    y: NE, relative to the top ten
    log_x: true
    paper: {"paper, approximate": [[10, 1.0], [20, 0.99], [50, 0.979], [100, 0.975], [200, 0.9725], [400, 0.971]]}
