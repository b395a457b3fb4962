question: Do trees and a linear model do better together than either alone?
protocol: structure
claims:
  hybrid_beats_trees:
    section: "3.1"
    says: LR on the leaves beats the trees alone
    gain_of: hybrid
    against: trees
    gain: 0.034
  hybrid_beats_lr:
    section: "3.1"
    says: LR on the leaves beats LR alone
    gain_of: hybrid
    against: lr
    gain: 0.029
figures:
  - x: Model
    y: NE, relative to the trees
    paper: {paper: [[lr, 0.9943], [trees, 1.0], [hybrid, 0.9658]]}
