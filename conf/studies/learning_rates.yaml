question: Which learning rate suits an online linear layer, and does BOPR keep up?
protocol: learning_rates
alphas:
  per_coordinate: [0.0003, 0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1]
  per_weight_sqrt: [0.0003, 0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1]
  constant: [0.00001, 0.00002, 0.00005, 0.0001, 0.0002, 0.0005, 0.002, 0.01]
  global: [0.001, 0.003, 0.01, 0.02, 0.05, 0.1, 0.3, 1]
  per_weight: [0.003, 0.01, 0.03, 0.1, 0.2, 0.5, 1, 3]
betas: [1, 10]  # per coordinate only
prior_variances: [0.00001, 0.00003, 0.0001, 0.0003, 0.001, 0.003, 0.01, 0.1]  # BOPR, with beta 1
paper_alphas: {per_coordinate: 0.1, per_weight_sqrt: 0.01, constant: 0.0005, global: 0.01, per_weight: 0.01}
claims:
  per_coordinate_best:
    section: "3.3"
    says: The per-coordinate rate beats the next best scheme
    gain_of: per_coordinate
    against: [per_weight_sqrt, constant, global, per_weight]
    gain: 0.003
  per_weight_worst:
    section: "3.3"
    says: The per-coordinate rate beats the per-weight rate by far
    gain_of: per_coordinate
    against: per_weight
    gain: 0.049
  bopr_matches_lr:
    section: "3.3"
    says: BOPR is about as good as the best SGD scheme
    cost_of: bopr
    against: [per_coordinate, per_weight_sqrt, constant, global, per_weight]
    at_most: 0.005
    margin: ours
    note: In the paper, BOPR was 0.18% better.
figures:
  - x: Scheme
    y: NE, relative to the tuned per-weight rate
    paper:
      "paper, approximate":
        - [per_coordinate, 0.951]
        - [per_weight_sqrt, 0.954]
        - [constant, 0.954]
        - [global, 0.965]
        - [per_weight, 1.0]
        - [bopr, 0.949]
