question: Which way of putting a linear layer on the trees works best?
protocol: recipes
recipes:
  - disjoint_rows          # the paper's hybrid, with trees and LR on different halves of the rows
  - leaves_prior           # leaves alone, shrunk toward their boosted values and not toward zero
  - with_categories        # leaves and the plain categories
  - with_ids               # ... and ids
  - with_crosses           # ... and crosses
  - all_one_penalty        # ... and quantities, all under one penalty
  - all_penalty_per_group  # the same, with a penalty for each group
  - all_prior              # ... with leaves shrunk toward their boosted values
  - all_half_prior         # ... toward half of them, which leaves the features room
  - stacked                # a weighted average of the scores of trees and lr
  - all_stacked            # ... and of the last three recipes, and the other forests of the tuning
raw_tuning: [{max_leaves: 63, random_splits: true, max_categories: 10000000}]
figures:
  - {x: Model or recipe, y: "NE, relative to the trees"}
