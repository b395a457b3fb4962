"""The models in one table, and the rules of the one that ships."""

from typing import Any

from leafclick.report.blocks import Block, Bullets, Details, Paragraph, Section, Table
from leafclick.report.results import Results
from leafclick.report.wording import (
    better_or_worse,
    bounds,
    code,
    listed,
    percent,
    span,
    with_interval,
)

MODELS = {
    "best": "the recipe that validation rows chose",
    "hybrid": "logistic regression on the trees' leaves, as in the paper",
    "trees": "tuned LightGBM",
    "lr": "tuned logistic regression",
    "constant": "the training rows' click rate",
    "baseline": "your current model",
}
RANKING = {"auc": "AUC", "slate_auc": "AUC in a slate", "mrr": "MRR", "ndcg_at_10": "NDCG@10"}


def comparison(results: Results) -> Section:
    models = results.metrics["models"]
    ranked = sorted(models, key=lambda name: (models[name]["ne"], name != "best"))
    ranking = [metric for metric in RANKING if metric in models["best"]]
    header = ["Model", "NE", "Gain of best over it", "Calibration", *map(RANKING.get, ranking)]
    rows = [
        [
            f"{code(name)}: {MODELS.get(name, 'a contender')}",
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
    ]
    return Section("models", "The models", [*blocks, Bullets(_facts(results)), *_folds(results)])


def _leader(results: Results, ranked: list[str]) -> str:
    rival = ranked[1] if ranked[0] == "best" else ranked[0]
    gap = better_or_worse(results.gain_over(rival), code(rival))
    return f"{code(ranked[0])} has the lowest NE on the test rows. {code('best')} is {gap}."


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
    for study in results.studies:
        if features := study["effects"].get("features_add"):
            gap = better_or_worse(features, "tuned LightGBM on the raw columns")
            facts.append(f"What the features add: {code('trees')} is {gap}.")
    gap = better_or_worse(results.gain_over("trees"), code("trees"))
    facts.append(f"What the model adds, on the same features: {code('best')} is {gap}.")
    if truth := results.metrics.get("simulated_truth"):
        facts.append(f"The simulator's true probabilities score NE {truth['ne']:.4f}.")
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


def rules(results: Results) -> Section:
    title, found = "What the trees learned", results.rules
    if not found:
        return Section("rules", title, [Paragraph("The model has no tree with a split.", "answer")])
    first = found[0]
    answer = (
        f"The most influential leaf {'raises' if first['weight'] > 0 else 'lowers'} the score "
        f"where {first['rule']}."
    )
    rows = [
        [r["rule"], percent(r["support"]), percent(r["click_rate"]), f"{r['weight']:+.3f}"]
        for r in found
    ]
    table = Table(["Where", "Share of rows", "Click rate", "Change in log-odds"], rows)
    more = Details(f"The {len(rows)} most influential leaves", [table])
    return Section("rules", title, [Paragraph(answer)], more=[more])
