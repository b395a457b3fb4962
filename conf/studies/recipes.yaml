question: Which way of combining trees and linear models works best?
protocol: recipes
recipes:                # docs/models.md lists more; each that the pipeline lacks costs a fit
  - disjoint_rows       # the paper's hybrid, with trees and LR on different halves of the rows
  - leaves_prior        # leaves alone, shrunk toward their boosted values and not toward zero
  - all_half_prior      # leaves and every feature, with leaves shrunk toward half of those values
  - stacked             # a weighted average of the scores of trees and lr
  - trees_on_lr         # trees that are boosted from lr's scores
  - averaged            # the mean of trees and trees_on_lr
  - stacked_on_lr       # a weighted average of trees, lr, trees_on_lr and trees_without_counters
raw_tuning: [{max_leaves: 63, random_splits: true, max_categories: 10000000}]
figures:
  - {x: Model or recipe, y: "NE, relative to the trees"}
