question: When does a linear layer on the leaves help?
protocol: conditions
rows: [0.02, 0.1]    # shares of the training rows that the trees see; the layer always sees all
max_age: 6           # days by which the old trees' rows precede the fresh ones'; fewer on a short log
training_days: 2     # of rows, for the trees of each age
trees: [10, 30]      # caps on the number of trees
alphas: [0.00001, 0.0001, 0.0003, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3]  # for learning online
worthwhile: 0.002    # the advice passes over gains below this share of NE
figures:
  - {metric: gain, x: Situation, y: Gain of the hybrid over its own trees}
  - {metric: gain_over_retuned, x: Situation, y: Gain over its own trees once they are retuned}
  - {metric: gain_over_tuned, x: Situation, y: Gain of the hybrid over the tuned trees}
