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
FEATURIZER = ARTIFACTS / "featurizer"
SCALERS = ARTIFACTS / "scalers"
TREES = ARTIFACTS / "trees"
LEAVES = ARTIFACTS / "leaves.npy"
LINEAR = ARTIFACTS / "linear"
RECIPES = ARTIFACTS / "recipes"
REFERENCES = ARTIFACTS / "references"
CONTENDERS = ARTIFACTS / "contenders"
PREDICTIONS = ARTIFACTS / "predictions.parquet"
PERIODS = ARTIFACTS / "periods.json"
MODEL = ARTIFACTS / "model"
HYBRID = ARTIFACTS / "hybrid"
RULES = ARTIFACTS / "rules.json"
FINDINGS = ARTIFACTS / "studies"
RECORDS = ARTIFACTS / "records"

PREDICTORS = {
    "lr": LINEAR / "lr",
    "trees": TREES,
    "hybrid": LINEAR / "hybrid",
    "best": RECIPES / "best",
}

REPORTS = Path("reports")
SUMMARY = REPORTS / "data.json"
SPLIT = REPORTS / "split.json"
METRICS = REPORTS / "metrics.json"
SEGMENTS = REPORTS / "segments.csv"
PLOTS = REPORTS / "plots"
TABLES = REPORTS / "studies"
FIGURES = REPORTS / "figures"
CLAIMS = REPORTS / "claims.csv"
EFFECTS = REPORTS / "effects.json"
PAGE = REPORTS / "index.html"
