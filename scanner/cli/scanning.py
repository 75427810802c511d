"""The commands that score pictures or train a model."""

from typing import Annotated, Any

from typer import Argument, Exit, Option

from scanner import api
from scanner.cli import options as o
from scanner.cli.printing import number, print_evaluation, print_json, print_summary, print_table
from scanner.cli.progress import showing_progress


def _settings(flags: dict[str, Any]) -> dict[str, Any]:
    """A command's arguments, as the API takes them."""
    nested = {
        "store": {"s3_endpoint": flags.pop("s3_endpoint")},
        "http": {"allow_hosts": flags.pop("allow_host") or None},
    }
    return {**flags, **nested}


def check(
    pictures: Annotated[list[str], Argument(metavar="FILE...", help="Paths or URIs of pictures.")],
    as_json: o.AsJson = False,
    figure: Annotated[str | None, Option(metavar="DIR", help="Draw each face's evidence into this folder.")] = None,
    config: o.Config = None,
    model: o.Model = None,
    threshold: o.Threshold = None,
    s3_endpoint: o.Endpoint = None,
    allow_host: o.AllowHost = None,
) -> None:
    """Score a few pictures at once, without Ray. Exits 1 if one cannot be read."""
    flags = _settings(dict(locals()))
    del flags["as_json"]
    rows = api.check(**flags)
    from scanner.storage.locations import redact

    for row in rows:
        row["uri"] = redact(row["uri"])
        if as_json:
            print_json(row)
    if not as_json:
        print_table(
            [
                "picture",
                "verdict",
                "score",
                "face",
                "co-occurrence",
                "corneal IoU",
                "eye offset",
                *["figure"] * bool(figure),
            ],
            [
                [
                    row["uri"],
                    "FLAGGED"
                    if row["flagged"]
                    else f"{row['reason']}: {row['message']}"
                    if row["reason"]
                    else "not flagged",
                    *(number(row[name]) for name in ("score", "face_score", "cooccurrence_score")),
                    row["corneal_reason"] or number(row["corneal_iou"]),
                    number(row["eye_offset"], 3),
                    *[row.get("figure") or "-"] * bool(figure),
                ]
                for row in rows
            ],
        )
        print(f"\nFlagged from a score of {rows[0]['threshold']:g}. A flag is a candidate for review, not proof.")
    if any(row["status"] == "error" for row in rows):
        raise Exit(2 if all(row["reason"] == "not_found" for row in rows) else 1)


def scan(
    inputs: Annotated[list[str], Argument(metavar="INPUT...", help="Folders, globs, lists or tar shards.")],
    out: o.Out,
    config: o.Config = None,
    model: o.Model = None,
    threshold: o.Threshold = None,
    uri_column: o.UriColumn = None,
    limit: o.Limit = None,
    previous: Annotated[
        str | None, Option(metavar="DIR", help="Reuse this scan's rows for unchanged pictures.")
    ] = None,
    keep_flagged: Annotated[bool | None, Option("--keep-flagged", help="Save the flagged files for `review`.")] = None,
    shard_size: o.ShardSize = None,
    address: o.Address = None,
    cpus: o.Cpus = None,
    gpus: o.Gpus = None,
    replicas_per_gpu: o.Replicas = None,
    s3_endpoint: o.Endpoint = None,
    allow_host: o.AllowHost = None,
) -> None:
    """Score every picture, on Ray, into Parquet."""
    flags = _settings(dict(locals()))
    with showing_progress() as progress:
        summary = api.scan(**flags, progress=progress)
    print_summary(summary, out)


def sweep(
    labels: Annotated[str, Argument(metavar="INPUT", help="A list with a `label` column.")],
    out: o.Out,
    config: Annotated[str, Option(metavar="FILE", help="YAML with the conditions.")],
    model: o.Model = None,
    threshold: o.Threshold = None,
    uri_column: o.UriColumn = None,
    limit: o.Limit = None,
    shard_size: o.ShardSize = None,
    address: o.Address = None,
    cpus: o.Cpus = None,
    gpus: o.Gpus = None,
    replicas_per_gpu: o.Replicas = None,
    s3_endpoint: o.Endpoint = None,
    allow_host: o.AllowHost = None,
) -> None:
    """Score every picture under every condition, and report where the model breaks."""
    flags = _settings(dict(locals()))
    with showing_progress() as progress:
        _, evaluation = api.sweep(**flags, progress=progress)
    print_evaluation(evaluation)


def train(
    config: Annotated[str, Option(metavar="FILE", help="The recipe; see configs/tune.yaml.")],
    manifest: Annotated[str | None, Option(metavar="LIST", help="The labelled list, instead of the recipe's.")] = None,
    out: Annotated[str | None, Option(metavar="FILE", help="The bundle to write, instead of the recipe's.")] = None,
    work: Annotated[str | None, Option(metavar="DIR", help="Where the cache and the checkpoints go.")] = None,
    device: Annotated[str | None, Option(help="auto, cpu or cuda.")] = None,
) -> None:
    """Train or tune a model bundle from a labelled list. The same command resumes."""
    flags = dict(locals())
    with showing_progress() as progress:
        bundle = api.train(**flags, progress=progress)
    print(f"Model {bundle.model_id}, threshold {bundle.card.threshold:g}.")
    if groups := bundle.card.training.get("dev", {}).get("flagged"):
        conditions = [name for name in next(iter(groups.values())) if name != "pictures"]
        print("\nFlagged on dev, %, with the fusion and the threshold cross-fitted:\n")
        rows = [[name, row["pictures"], *(number(100 * row[c]) for c in conditions)] for name, row in groups.items()]
        print_table(["", "pictures", *conditions], rows)
