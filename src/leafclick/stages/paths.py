"""Where the stages keep things: small results under reports/, large ones under artifacts/."""

from pathlib import Path

ARTIFACTS = Path("artifacts")
DATA_FINGERPRINT = ARTIFACTS / "inputs/data.json"
CODE_FINGERPRINTS = ARTIFACTS / "inputs/code"
INGESTED = ARTIFACTS / "log"
LOG = INGESTED / "log.parquet"
TRUTH = INGESTED / "truth.parquet"
SCHEMA = INGESTED / "schema.json"
EXAMPLE = INGESTED / "example.json"
FEATURES = ARTIFACTS / "features"
FEATURIZERS = ARTIFACTS / "featurizer"
TEST_START = FEATURIZERS / "test_start"
LOG_END = FEATURIZERS / "log_end"
SCALERS = ARTIFACTS / "scalers"
TREES = ARTIFACTS / "trees"
LEAVES = ARTIFACTS / "leaves.npy"
LINEAR = ARTIFACTS / "linear"
RECIPES = ARTIFACTS / "recipes"
TUNING = RECIPES / "tuning.json"
MEASURED = ARTIFACTS / "measured"
REFERENCES = ARTIFACTS / "references"
FOLDS = ARTIFACTS / "folds"
CONTENDERS = ARTIFACTS / "contenders"
PREDICTIONS = ARTIFACTS / "predictions.parquet"
BACKTEST = ARTIFACTS / "backtest"
EVALUATION = ARTIFACTS / "evaluation.json"
MODEL = ARTIFACTS / "model"
HYBRID = ARTIFACTS / "hybrid"
RULES = ARTIFACTS / "rules.json"
INFLUENCES = ARTIFACTS / "columns.json"
FINDINGS = ARTIFACTS / "studies"
RECORDS = ARTIFACTS / "records"

PREDICTORS = {name: MEASURED / name for name in ("lr", "trees", "hybrid", "best")}

REPORTS = Path("reports")
SUMMARY = REPORTS / "data.json"
SPLIT = REPORTS / "split.json"
METRICS = REPORTS / "metrics.json"
SEGMENTS = REPORTS / "segments.csv"
PLOTS = REPORTS / "plots"
TABLES = REPORTS / "studies"
FIGURES = REPORTS / "figures"
COLUMNS = REPORTS / "columns.csv"
CLAIMS = REPORTS / "claims.csv"
RECOMMENDATIONS = REPORTS / "recommendations.csv"
EFFECTS = REPORTS / "effects.json"
FIRST_PAGE = REPORTS / "models.html"
PAGE = REPORTS / "index.html"


def scored_log() -> Path:
    """The typed log to make features from. If it has text or vectors, that is the copy in which the
    `features` stage has put their scores."""
    copy = FEATURES / LOG.name
    return copy if copy.exists() else LOG


def earlier_folds(wanted: int) -> list[Path]:
    """Earliest first. Each folder has the paths above, for its prefix of the log."""
    return sorted(FOLDS.glob("[0-9]*"), key=lambda folder: int(folder.name)) if wanted > 1 else []


SWEEP = REPORTS / "sweep.html"  # with a table and a figure of the same stem
SWEEP_PAIRS = REPORTS / "sweep_pairs.csv"
SWEEP_CONDITIONS = REPORTS / "sweep_conditions.csv"  # with a figure of the same stem
