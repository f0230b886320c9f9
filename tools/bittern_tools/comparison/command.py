"""`bittern compare`."""

import math
import sys
from pathlib import Path

import click

from bittern_tools import console
from bittern_tools.options import PATH, SOMETHING_FAILED, label_column_option

METHOD_NAMES = (
    *("mfcc-svm", "mfcc-knn", "mfcc-gmm", "denoised-forest", "pca-forest"),
    *("templates", "dtw-gp", "nearest", "sparse-codes", "rbm"),
)
_DECIMALS = (3, 3, 0, 2, 1)


@click.command()
@click.argument("train", type=PATH)
@click.argument("test", type=PATH)
@click.option("--model", metavar="FILE", help="Your model, to score beside them.")
@click.option("--quick", is_flag=True, help="Leave out template matching, which takes minutes.")
@click.option(
    "--method",
    "methods",
    multiple=True,
    type=click.Choice(METHOD_NAMES, case_sensitive=False),
    metavar="NAME",
    help=f"Run only this, whatever it costs. May be repeated.  [{', '.join(METHOD_NAMES)}]",
)
@click.option(
    "--format", "form", type=click.Choice(["text", "csv"], case_sensitive=False), default="text"
)
@label_column_option
def compare(
    train: Path,
    test: Path,
    model: str | None,
    quick: bool,
    methods: tuple[str, ...],
    form: str,
    label_column: str | None,
) -> None:
    """Train published methods on TRAIN, and score them on TEST beside your model."""
    from bittern.extras import require_extra
    from bittern.model import load_model
    from bittern_tools.labels.reading import Reader

    require_extra("analysis", "scipy", "sklearn")
    from bittern_tools.comparison.compare import Comparison, Result

    loaded, reader = load_model(model) if model else None, Reader(label_column)
    names = dict.fromkeys(methods or (x for x in METHOD_NAMES if not (quick and x == "templates")))
    comparison = Comparison(train, test, reader)
    results = [comparison.of_model(loaded)] if loaded else []
    results += comparison.of_references(list(names), whatever_the_cost=bool(methods))
    rows = [
        [
            console.cell(each.method),
            *(
                "" if math.isnan(x) else f"{x:.{n}f}"
                for x, n in zip(each[1:6], _DECIMALS, strict=True)
            ),
            each.note,
        ]
        for each in results
    ]
    if form == "csv":
        console.write_csv(Result._fields, rows)
    else:
        console.write_table(
            [["method", "AUC", "cmAP", "size, kB", "CPU, ms a second", "training, s", ""], *rows]
        )
    if not reader.has_read_all:
        sys.exit(SOMETHING_FAILED)
