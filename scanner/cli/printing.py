"""Results as plain text for a terminal or a log."""

import dataclasses
import json
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from scanner.api.evaluating import Evaluation
    from scanner.api.summary import Summary
    from scanner.review.prevalence import Prevalence


def printable(text: object) -> str:
    """Crawled names may hold control characters, which a terminal would obey."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", str(text))


def print_json(value: Any) -> None:
    plain = dataclasses.asdict(value) if dataclasses.is_dataclass(value) and not isinstance(value, type) else value
    print(json.dumps(plain, default=lambda moment: moment.isoformat()))


def print_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    cells = [[printable(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        print("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())


def number(value: float | None, digits: int = 2) -> str:
    return "-" if value is None else f"{value:.{digits}f}"


def print_summary(summary: "Summary", folder: str) -> None:
    state = "Complete" if summary.complete else f"Incomplete, {summary.shards:,} of {summary.shards_expected:,} shards"
    speed = f", {summary.rows_per_second:,.0f} a second" if summary.rows_per_second else ""
    print(f"{state}: {summary.rows:,} of {summary.rows_expected:,} rows{speed}.")
    for status, count in summary.statuses.items():
        reasons = [
            f"{n:,} {key.partition(': ')[2]}" for key, n in summary.reasons.items() if key.startswith(f"{status}:")
        ]
        print(f"  {status:<10}{count:>11,}" + (f"  ({', '.join(reasons)})" if reasons and status != "no_face" else ""))
    print(f"  {'flagged':<10}{summary.flagged:>11,}  (score >= {summary.threshold:g}: candidates for review)")
    if summary.reused:
        print(f"  {'reused':<10}{summary.reused:>11,}")
    if summary.passed_over:
        print(f"Files passed over: {'; '.join(f'{count:,} {cause}' for cause, count in summary.passed_over.items())}.")
    if summary.shards:
        parts = re.sub(r'(["$`\\])', r"\\\1", folder.rstrip("/").replace("'", "''"))
        where = "flagged" if summary.threshold == summary.scanned_threshold else f"score >= {summary.threshold}"
        print(f"""\n  duckdb -c "select uri, score from '{parts}/*.parquet' where {where} order by score desc\"""")


def print_evaluation(evaluation: "Evaluation") -> None:
    def percent(estimate: Any) -> str:
        return "-" if estimate is None else "{:.2f} ({:.2f}-{:.2f})".format(*(100 * value for value in estimate))

    def area(estimate: Any) -> str:
        return "-" if estimate is None else "{:.4f} ({:.3f}-{:.3f})".format(*estimate)

    verdict = [(name, line) for name, lines in evaluation.runs.items() for line in lines if line["signal"] == "score"]
    sweep = len({line["condition"] for _, line in verdict}) > 1
    rates = [] if sweep else ["1pct", "0.5pct", "0.1pct"]
    header = ["", "generated", "real", "AUC", "accuracy %", "recall %", "false positives %"]
    rows = [
        [
            " ".join(
                filter(
                    None,
                    (
                        name * (len(evaluation.runs) > 1),
                        line["condition"] * sweep,
                        "all" * (not sweep) if line["group"] is None else line["group"] or "(empty)",
                    ),
                )
            ),
            line["generated"],
            line["real"],
            area(line["auc"]),
            *(percent(line[name]) for name in ("accuracy", "recall", "false_positive_rate")),
            *([number(line["faces_lost"] and 100 * line["faces_lost"], 1)] if sweep else []),
        ]
        for name, line in verdict
    ]
    weighted = ", verdicts weighted" if evaluation.weighted else ""
    print(f"At the threshold {evaluation.threshold:g}{weighted}, with 95% intervals:\n")
    print_table(header + ["faces lost %"] * sweep, rows)
    if rates:
        overall = [line for line in evaluation.lines if line["group"] is None]
        print()
        print_table(
            ["signal", "AUC", "answered %", "recall % at 1% false positives", "at 0.5%", "at 0.1%"],
            [
                [x["signal"], area(x["auc"]), percent(x["answered"]), *(percent(x[f"recall_at_{r}"]) for r in rates)]
                for x in overall
            ],
        )
    print(f"\nEvery signal, and the plots: {evaluation.html} and {evaluation.csv}")


def print_prevalence(estimates: Sequence["Prevalence"]) -> None:
    def share(rows: float | None, of: int) -> str:
        return "-" if rows is None or not of else f"{100 * rows / of:.3g}%"

    print("Generated pictures among those with a score, estimated from the verdicts:\n")
    print_table(
        ["", "scored", "not scored", "verdicts", "generated", "share", "95% interval", "at most, assuming nothing"],
        [
            [
                "all" if e.group is None else e.group or "(empty)",
                f"{e.scored:,}",
                f"{e.not_scored:,}",
                f"{e.verdicts:,}",
                number(e.generated, 0),
                share(e.generated, e.scored),
                f"{share(e.low, e.scored)} to {share(e.high, e.scored)}",
                share(e.high_without_assumption, e.scored),
            ]
            for e in estimates
        ],
    )
    print(
        f"\n{estimates[0].not_scored:,} rows have no score (no face, too small, or an error); nothing is said of them."
        "\nThe interval assumes that generated pictures grow rarer as the score falls. It widens with each candidate"
        "\nthat is unsure or not judged, and takes every verdict to be right."
    )
