# The terms that the pages use, in words for a reader who has seen no manual. `terms.py` puts each
# definition after the first text that matches its `written`, a regular expression for whole words.

# Measuring
NE (normalized entropy):
  written: '(?-i:NE)'
  means: >-
    the error of the predicted probabilities. Lower is better. “Better”, “worse”, “gain” and “cost”
    are in percent of NE. A negative cost is a gain, and a negative gain a cost.
Interval:
  written: 'intervals?|(?<=\()-?[\d.,]+%? to -?[\d.,]+%?'
  means: >-
    the range in brackets, which holds the true value with 95% confidence. A difference whose
    interval includes zero could be chance.
Training, validation and test rows:
  written: '(training|validation|test) (rows?|days?)'
  means: >-
    the early, middle and late parts of the log. Models learn from the first, are chosen on the
    second, and are measured on the third.
Test periods:
  written: 'test periods?|folds?'
  means: >-
    the whole run was repeated with earlier stretches of the log as test rows. A pooled figure
    combines them all.
Calibration:
  written: 'calibration'
  means: >-
    predicted clicks divided by real clicks. 1 is right, and 1.2 is 20% too many.
Log loss:
  written: '(log|training) loss'
  means: >-
    the error that NE is made of. Lower is better.
Log-odds:
  written: 'log-odds'
  means: >-
    the scale on which a model adds things up: +0.1 makes a click about 10% likelier, where clicks
    are rare.
AUC:
  written: 'AUC'
  means: >-
    how often a clicked row is scored above one that was not. 0.5 is chance, and 1 is perfect.
MRR:
  written: 'MRR'
  means: >-
    1 divided by the rank of a slate's first clicked item, on average. Higher is better.
NDCG@10:
  written: 'NDCG@10'
  means: >-
    how near the top of a slate's first ten its clicked items are ranked. 1 is perfect.
Segment:
  written: 'segments?'
  means: >-
    a group of test rows, such as one day or the new users.

# The log
Impression:
  written: 'impressions?'
  means: >-
    one item shown to one user.
Label:
  written: 'labels?'
  means: >-
    whether a row was clicked.
Slate:
  written: 'slates?'
  means: >-
    the items that were shown together, such as one page of results.
Side table:
  written: 'side tables?'
  means: >-
    a file with more columns about each user or item, which is joined to the log.
Features:
  written: 'features?'
  means: >-
    what a model reads: the log's columns, and figures worked out from them, such as an item's
    recent click rate.
Historical and contextual:
  written: 'historical|contextual|history'
  means: >-
    history is what the user or the item did before. Context is the present moment, such as the
    device or the hour.
Entity effects:
  written: 'entity effects?'
  means: >-
    a running estimate of how much each user, item or category raises or lowers clicks.
Lift and half-life:
  written: 'lift|half-life'
  means: >-
    lift is recent clicks against those expected. A click counts half as much after each half-life.

# Models
The paper:
  written: 'the paper'
  means: >-
    “Practical Lessons from Predicting Clicks on Ads at Facebook” (He et al., 2014).
Trees, LightGBM:
  written: 'trees?|LightGBM|forests?'
  means: >-
    a model made of many small decision trees, together a forest, built with the library LightGBM.
Leaf:
  written: 'leaf|leaves(?! out| it| them| the)'
  means: >-
    an end point of one tree: a group of rows that answer its questions alike.
LR (logistic regression):
  written: 'LR|logistic regression|linear model'
  means: >-
    a linear model, which gives each feature a weight and adds them up.
Hybrid:
  written: 'hybrid|layer'
  means: >-
    the paper's model: trees sort each row into leaves, and LR on those leaves, the linear layer,
    gives the probability.
Recipe:
  written: 'recipes?'
  means: >-
    one way to combine trees and LR into a model.
Tuned:
  written: 'tuned'
  means: >-
    with its settings chosen on the validation rows.
Retuned:
  written: 'retuned'
  means: >-
    of trees: with their scores rescaled or, if they are few, grown again at a higher learning rate.
Refit:
  written: 'refit|refitted'
  means: >-
    to train again on more rows, with the same settings.
Early stopping:
  written: 'early stopping'
  means: >-
    adding trees only for as long as they help on the validation rows.
Overfit:
  written: 'overfits?'
  means: >-
    to learn accidents of the training rows, and so do worse on later ones.
Split gain:
  written: 'split gain'
  means: >-
    how much of the trees' improvement is owed to a feature.
Negative rate:
  written: 'negative rate'
  means: >-
    the share of non-clicks kept for training. Every click is kept.
Recalibration:
  written: 'recalibration|recalibrated'
  means: >-
    correcting the probabilities for the non-clicks that were left out of training.

# Learning
Normalization:
  written: 'normalization|standardiz(ed|ing)|min-max'
  means: >-
    putting numbers on a common scale. Standardizing centres each and divides it by its spread;
    min-max squeezes it between 0 and 1.
Gradient descent:
  written: 'gradient descent|converges?'
  means: >-
    training a model in small steps. It converges if it settles, which too large a learning rate
    prevents.
Learning rate:
  written: 'learning rates?'
  means: >-
    the size of each step of training, such as how much one more tree may change a score.
Online, SGD:
  written: 'online|SGD'
  means: >-
    learning from each row as it arrives. SGD is gradient descent done that way.
Per-coordinate and per-weight rates:
  written: 'per[-_](coordinate|weight)(_sqrt)?'
  means: >-
    schemes in which each weight of SGD slows down on its own: by the errors that it has seen, or by
    the number of its rows (or their square root, “sqrt”).
BOPR:
  written: 'BOPR'
  means: >-
    Bayesian online probit regression, a rival to SGD that tracks how sure it is of each weight.

# Serving
Update, refresh:
  written: 'updat(es?|ed|ing)|refresh'
  means: >-
    giving a model the newest clicks, which is quick. Retraining builds it anew.
Live loop:
  written: 'live loop|joiner|trainer|guard'
  means: >-
    the always-on way to update a model, which needs a Redis server. Its joiner matches clicks to
    what was shown, its trainer learns from them, and its guard stops the trainer when clicks go
    missing.
Tolerance:
  written: 'tolerance'
  means: >-
    the most NE that a cheaper setting may cost.
