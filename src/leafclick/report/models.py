"""The models in one table, and the rules of the one that ships."""

from typing import Any

from leafclick.report.blocks import Block, Bullets, Paragraph, Section, Table
from leafclick.report.results import Results
from leafclick.report.wording import (
    better_or_worse,
    bounds,
    code,
    listed,
    span,
    with_interval,
)

MODELS = {
    "best": "the one that the validation rows chose",
    "hybrid": "logistic regression on the trees' leaves, as in the paper",
    "trees": "tuned LightGBM",
    "lr": "tuned logistic regression",
    "popularity": "the item's recent click rate",
    "constant": "the training rows' click rate",
    "baseline": "your current model",
}
RANKING = {"auc": "AUC", "slate_auc": "AUC in a slate", "mrr": "MRR", "ndcg_at_10": "NDCG@10"}
OVERLAP = (
    "Compare models by the gain. The intervals of their NE may overlap even when one is "
    "clearly better, because rows that are hard for one model are hard for all."
)


def comparison(results: Results) -> Section:
    models = results.metrics["models"]
    ranked = sorted(models, key=lambda name: (models[name]["ne"], name != "best"))
    ranking = [metric for metric in RANKING if metric in models["best"]]
    header = ["Model", "NE", "Gain of best over it", "Calibration", *map(RANKING.get, ranking)]
    rows = [
        [
            f"{code(name)}: {MODELS.get(name, 'a model that you added')}",
            with_interval(bounds(models[name], "ne"), ".4f"),
            "" if name == "best" else with_interval(results.gain_over(name)),
            f"{models[name]['calibration']:.3f}",
            *(f"{models[name][metric]:.4f}" for metric in ranking),
        ]
        for name in ranked
    ]
    blocks: list[Block] = [
        Paragraph(_leader(results, ranked), "answer"),
        Table(list(map(str, header)), rows),
        Paragraph(OVERLAP, "aside"),
    ]
    return Section("models", "The models", [*blocks, Bullets(_facts(results)), *_folds(results)])


def _leader(results: Results, ranked: list[str]) -> str:
    rival = ranked[1] if ranked[0] == "best" else ranked[0]
    gap = better_or_worse(results.gain_over(rival), code(rival))
    where = "in the last test period" if "folds" in results.metrics else "on the test rows"
    leader = f"Of these models, {code(ranked[0])} has the lowest NE {where}."
    if ranked[0] == "best":
        return f"{leader} It is {gap}."
    return f"{leader} {code('best')} is {gap}, but was chosen before the test rows were seen."


def _facts(results: Results) -> list[str]:
    shipped = "has the same settings and is refitted on every row"
    if not results.setup["refitted_to_ship"]:
        shipped = f"has the same weights, since {code('features.counters')} is set"
    members = [code(name) for name in results.setup["members"]]
    average = f", which averages {listed(members)}" if len(members) > 1 else ""
    facts = [
        f"{code('best')} is the recipe {code(results.setup['recipe'])}{average}. "
        "The model measured here is "
        f"{code('artifacts/backtest')}, which has seen no test row. The one to ship, "
        f"{code('artifacts/model')}, {shipped}."
    ]
    pooled = " over all test periods" if "folds" in results.metrics else ""
    for study in results.studies:
        if features := study["effects"].get("features_add"):
            gap = better_or_worse(features, "tuned LightGBM on the log's columns alone")
            facts.append(f"What the features add{pooled}: {code('trees')} is {gap}.")
    gap = better_or_worse(results.gain_over("trees", pooled=True), code("trees"))
    facts.append(f"What the recipe adds{pooled}, on the same features: {code('best')} is {gap}.")
    if truth := results.metrics.get("simulated_truth"):
        facts.append(
            f"No model could do much better than NE {truth['ne']:.4f}, which the simulator's true "
            "probabilities score."
        )
    return facts


def _folds(results: Results) -> list[Block]:
    if "folds" not in results.metrics:
        return []
    folds = results.metrics["folds"]
    rivals = [name for name in MODELS if name in results.metrics["pooled"]["models"]][1:]

    def row(name: str, fold: dict[str, Any]) -> list[str]:
        gains = (bounds(fold["differences"][f"best_vs_{rival}"], "gain") for rival in rivals)
        return [name, f"{fold['models']['best']['ne']:.4f}", *map(with_interval, gains)]

    spans = dict(zip(folds, results.setup["folds"], strict=True))
    rows = [row(span(*spans[n]) if spans[n] else f"Fold {n}", fold) for n, fold in folds.items()]
    header = ["Test period", "NE of best", *(f"Gain over {rival}" for rival in rivals)]
    text = (
        f"The table above is the last of {len(folds)} test periods. For each, the models were "
        "tuned and fitted again on the rows before it."
    )
    return [Paragraph(text), Table(header, [*rows, row("Pooled", results.metrics["pooled"])])]
