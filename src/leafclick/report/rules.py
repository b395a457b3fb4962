"""The groups of rows that the trees single out."""

from leafclick.report.blocks import Details, Paragraph, Section, Table
from leafclick.report.results import Results
from leafclick.report.wording import code, percent


def section(results: Results) -> Section:
    title, found = "What the trees learned", results.rules
    if not found:
        return Section("rules", title, [Paragraph("The trees make no simple rule.", "answer")])
    first = found[0]
    answer = (
        f"Clicks are {'more' if first['weight'] > 0 else 'less'} likely where {first['rule']}. "
        f"That is {percent(first['support'])} of the rows that the model learnt from, and their "
        f"click rate is {percent(first['click_rate'])}."
    )
    if results.setup["members"] == ["lr"]:
        answer += f" These rules describe the log: {code('best')} is a linear model, with no trees."
    rows = [
        [
            rule["rule"],
            percent(rule["support"]),
            percent(rule["click_rate"]),
            "more likely" if rule["weight"] > 0 else "less likely",
        ]
        for rule in found
    ]
    table = Table(["Where", "Share of rows", "Click rate", "Clicks are"], rows)
    note = (
        "Rules on the log's own columns are preferred, and near-duplicates are merged. A click "
        "rate from history leans on the whole log's, the more so the fewer impressions it has."
    )
    more = Details(f"The {len(rows)} strongest rules", [table, Paragraph(note, "aside")])
    return Section("rules", title, [Paragraph(answer)], more=[more])
