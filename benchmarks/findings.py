"""What a suite found, saved as JSON and shown as Markdown."""

import json
import operator
from dataclasses import asdict, dataclass, field

RELATIONS = {"<": operator.lt, "≤": operator.le, "≥": operator.ge, ">": operator.gt}


@dataclass(frozen=True)
class Check:
    figure: str
    value: float | None  # None: it could not be measured, which counts as a miss
    relation: str
    target: float

    @property
    def met(self):
        return self.value is not None and RELATIONS[self.relation](self.value, self.target)

    @property
    def goal(self):
        return f"{self.relation} {self.target:g}"


@dataclass(frozen=True)
class Findings:
    rows: list[dict] = field(default_factory=list)  # the measurements behind the checks
    checks: list[Check] = field(default_factory=list)

    def save(self, path):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(asdict(self), indent=1))

    @classmethod
    def read(cls, path):
        saved = json.loads(path.read_text())
        return cls(saved["rows"], [Check(**check) for check in saved["checks"]])


def ratio(value, baseline):
    return None if value is None or not baseline else value / baseline


def cell(value):
    if value is None:
        return ""
    if isinstance(value, float):
        return f"{value:.0f}" if abs(value) >= 100 else f"{value:.3g}"
    return " ".join(str(value).split()).replace("|", "\\|")


def table(rows):
    """A Markdown table of the columns that hold something."""
    names = dict.fromkeys(name for row in rows for name in row)
    columns = [name for name in names if any(cell(row.get(name)) for row in rows)]
    lines = [columns, ["---"] * len(columns)]
    lines += [[cell(row.get(name)) for name in columns] for row in rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def check_table(by_subject):
    """A row for each figure and a column for each subject; a miss is marked as one."""
    rows = {}
    for subject, findings in by_subject.items():
        for check in findings.checks:
            row = rows.setdefault(check.figure, {"figure": check.figure, "target": check.goal})
            text = "no result" if check.value is None else cell(check.value)
            if check.goal != row["target"]:
                text += f" ({check.goal})"
            row[subject] = text if check.met else f"**{text}, missed**"
    return table(list(rows.values()))


def markdown(title, by_subject):
    rows = [
        ({"model": subject} if len(by_subject) > 1 else {}) | row
        for subject, findings in by_subject.items()
        for row in findings.rows
    ]
    return f"### {title}\n\n{check_table(by_subject)}\n\n{table(rows)}\n"
