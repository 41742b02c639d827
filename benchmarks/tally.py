"""Count the gate's right and wrong verdicts, from the `gate` suite's row for each file."""

from benchmarks.findings import Check, Findings, check_table, ratio, table
from benchmarks.losses import KINDS, MAX_PERPLEXITY_RISE

GOOD, BAD = 0.5, 2  # losses, as multiples of the task's limit
FEWEST_FILES = 200
MAX_GOOD_REFUSED_PERCENT = 15
STRICT_PERPLEXITY_RISE = 0.01  # the limit of the other task metrics


def counts(rows):
    judged = _judged(rows)
    good, between, bad = _graded(judged)
    return {
        "files": len(judged),
        "bad": len(bad),
        "bad passed": _passed(bad),
        "good": len(good),
        "good refused": len(good) - _passed(good),
        "in between": len(between),
        "in between passed": _passed(between),
        "left out": sum(row.get("loss") is None for row in rows),
    }


def checks(rows):
    total = counts(rows)
    unjudged = len(rows) - total["files"] - total["left out"]
    # With no bad file there was nothing to let through, which proves nothing.
    slipped = total["bad passed"] if total["bad"] else None
    refused = ratio(100 * total["good refused"], total["good"])
    return [
        Check("files", total["files"], "≥", FEWEST_FILES),
        Check(f"files at {BAD}x the limit or more that pass", slipped, "≤", 0),
        Check(f"% refused of those within {GOOD}x", refused, "≤", MAX_GOOD_REFUSED_PERCENT),
        Check("files that run and got no verdict", unjudged, "≤", 0),
    ]


def margins(rows):
    """For each kind of output, the budget used by the files that should pass and should not."""
    judged, found = _judged(rows), []
    for kind in dict.fromkeys(row["output"] for row in judged):
        good, _, bad = _graded([row for row in judged if row["output"] == kind])
        found.append(
            {
                "output": kind,
                "good": len(good),
                "most budget used by a good file": max(_budgets_used(good), default=None),
                "bad": len(bad),
                "least budget used by a bad file": min(_budgets_used(bad), default=None),
            }
        )
    return found


def with_strict_perplexity(rows):
    scale = MAX_PERPLEXITY_RISE / STRICT_PERPLEXITY_RISE
    return [row | {"loss": row["loss"] * scale} if _is_language(row) else row for row in rows]


def summarize(title, by_model):
    """The findings over all models, and the page that shows them."""
    rows = [{"model": name} | row for name, found in by_model.items() for row in found.rows]
    summary = [{"model": name} | counts(found.rows) for name, found in by_model.items()]
    summary.append({"model": "total"} | counts(rows))
    if any(map(_is_language, rows)):
        label = f"total, if perplexity's limit were {STRICT_PERPLEXITY_RISE:.0%}"
        summary.append({"model": label} | counts(with_strict_perplexity(rows)))
    total = Findings(summary, checks(rows))
    tables = [table(part) for part in (summary, margins(rows), rows) if part]
    return total, "\n\n".join([f"### {title}", check_table({"total": total}), *tables]) + "\n"


def _judged(rows):
    return [row for row in rows if row.get("loss") is not None and row.get("status")]


def _graded(rows):
    good = [row for row in rows if row["loss"] <= GOOD]
    between = [row for row in rows if GOOD < row["loss"] < BAD]
    bad = [row for row in rows if row["loss"] >= BAD]
    return good, between, bad


def _passed(rows):
    return sum(row["status"] == "ok" for row in rows)


def _budgets_used(rows):
    return [row["budget used"] for row in rows if row["budget used"] is not None]


def _is_language(row):
    return row.get("loss") is not None and row["output"] == KINDS["language"]
