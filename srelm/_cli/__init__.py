"""The `srelm` command. Each subcommand imports scikit-learn only if it needs it."""

import click

from srelm._cli.evaluate import evaluate
from srelm._cli.export import export
from srelm._cli.info import info
from srelm._cli.messages import PoliteGroup
from srelm._cli.plot import plot
from srelm._cli.predict import predict
from srelm._cli.read import read
from srelm._cli.reproduce import reproduce
from srelm._cli.train import train
from srelm._cli.train_reader import train_reader


@click.group(cls=PoliteGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="srelm")
def main() -> None:
    """Train and run sensitivity-regularized extreme learning machines.

    DATA is a table (CSV, TSV, a workbook, Parquet, .npy, .npz), a picture, a folder of pictures or
    of IDX files, or one of the names digits, mnist and fashion-mnist.
    """


main.add_command(train)
main.add_command(evaluate)
main.add_command(predict)
main.add_command(read)
main.add_command(train_reader)
main.add_command(info)
main.add_command(export)
main.add_command(plot)
main.add_command(reproduce)
