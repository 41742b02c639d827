from benchmarks.findings import Check, Findings, check_table, ratio


def test_misses_and_absent_results_are_marked(tmp_path):
    checks = {
        "met": Check("size", 0.28, "≤", 0.28),
        "over": Check("size", ratio(1, 4), "≤", 0.19),
        "failed": Check("size", ratio(None, 4), "≤", 0.28),
        "undefined": Check("size", float("nan"), "≤", 0.28),
    }
    for name, check in checks.items():
        Findings(checks=[check]).save(tmp_path / name)
    lines = check_table({name: Findings.read(tmp_path / name) for name in checks}).splitlines()
    assert lines[0] == "| figure | target | met | over | failed | undefined |"
    assert lines[2].split(" | ")[1:] == [
        "≤ 0.28",
        "0.28",
        "**0.25 (≤ 0.19), missed**",
        "**no result, missed**",
        "**nan, missed** |",
    ]
