"""The `hibermimo` command. Each subcommand is a module, imported on use for a fast start-up."""

import argparse
import logging
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

from hibermimo.errors import InputError, ToolError
from hibermimo.pipeline.exit_status import EXIT_ERROR, EXIT_SUCCESS, report_error

_EXIT_STATUS_HELP = "Exit status: 0 done, 2 bad input, 3 built but a fit failed, 1 anything else."


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command line, by default this process's, and return its exit status."""
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    has_snakemake_arguments = "--" in arguments and arguments[0] == "run"
    separator_index = arguments.index("--") if has_snakemake_arguments else len(arguments)
    options = _build_parser().parse_args(arguments[:separator_index])
    options.snakemake_arguments = arguments[separator_index + 1 :]
    log = logging.getLogger("hibermimo")
    log.handlers, log.propagate = [logging.StreamHandler()], False
    log.setLevel(logging.INFO)
    try:
        status: int = import_module(f"hibermimo.cli.{options.command}").run_command(options)
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader, such as `head`, has closed the pipe because it needs no more.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return EXIT_SUCCESS
    except (InputError, ToolError, OSError) as error:
        return report_error(error)
    except KeyboardInterrupt:
        print("hibermimo: interrupted.", file=sys.stderr)
        return EXIT_ERROR
    return status


def _build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="hibermimo",
        description="Mixtures of logistic regressions for grouped yes/no data.",
        epilog=_EXIT_STATUS_HELP,
    )
    parser.add_argument(
        "--version", action=_VersionAction, nargs=0, help="show the version and exit"
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def add_command(name: str, summary: str) -> argparse.ArgumentParser:
        return commands.add_parser(
            name, help=summary, description=summary, epilog=_EXIT_STATUS_HELP
        )

    init = add_command("init", "write a study file for a table")
    init.add_argument("table", type=Path, metavar="TABLE")
    init.add_argument("--outcome", required=True, metavar="COL", help="the yes/no column")
    init.add_argument("--group", metavar="COL", help="the column that names each row's group")
    init.add_argument("--event", metavar="VALUE", help="the outcome that counts as yes")
    init.add_argument("--out", type=Path, default="study.yaml", help="default: %(default)s")

    check = add_command("check", "read and check a study, and print what was understood")
    check.add_argument("study", type=Path, metavar="STUDY")

    run = add_command(
        "run", "fit the models and build the paper; arguments after -- go to Snakemake"
    )
    run.add_argument("study", type=Path, metavar="STUDY")
    run.add_argument("--out", type=Path, metavar="DIR", help="default: results/<study's stem>")
    run.add_argument("--cores", type=_parse_positive_integer, metavar="N", help="default: all")
    run.add_argument("--profile", help="slurm, or the directory of a Snakemake profile")
    run.add_argument("--no-paper", action="store_true", help="stop at the comparison")
    run.add_argument("--quick", action="store_true", help="shorter chains, no optional folds")
    run.add_argument("--run-notebooks", action="store_true", help="run the notebooks under text")

    bundle = add_command("bundle", "pack a study and its paper, for a reviewer to rebuild")
    bundle.add_argument("study", type=Path, metavar="STUDY")
    bundle.add_argument("--out", type=Path, required=True, metavar="FILE.zip")
    bundle.add_argument("--results", type=Path, metavar="DIR", help="default: results/<stem>")
    bundle.add_argument("--no-data", action="store_true", help="leave the study's tables out")

    predict = add_command("predict", "print probability, lower and upper for each row, as CSV")
    predict.add_argument("model", type=Path, metavar="MODEL_DIR")
    predict.add_argument("table", type=Path, metavar="TABLE")

    diagnose = add_command("diagnose", "convergence diagnostics of draws in CSV or netCDF files")
    diagnose.add_argument("files", type=Path, nargs="+", metavar="FILE")
    diagnose.add_argument("--csv", action="store_true", help="print every statistic, as CSV")
    return parser


def _parse_positive_integer(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive integer")
    return int(text)


class _VersionAction(argparse.Action):
    """Looks the version up only when asked, since importlib.metadata is slow to import."""

    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version

        print("hibermimo", version("hibermimo"))
        parser.exit()
