"""The `samscope` command."""

import argparse
import os
import sys

from samscope.errors import InputError
from samscope.planning.project import PROJECT


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="samscope", description="Where SAM fails, and how to prompt it."
    )
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser(
        "run", add_help=False, help="run the workflow in this folder, with Snakemake's arguments"
    )
    bench = commands.add_parser("bench", help="time the hot stages beside their baselines")
    bench.add_argument("stages", nargs="*", metavar="STAGE", help="the stages to time (all)")
    bench.add_argument("--model", default="vit_b", help="vit_b, vit_l, vit_h or a checkpoint")
    bench.add_argument("--device", default="auto", choices=["auto", "cpu", "cuda"])
    bench.add_argument("--precision", default="auto", choices=["auto", "fp32", "bf16"])

    if sys.argv[1:2] == ["run"]:
        snakemake = [sys.executable, "-m", "snakemake", "--snakefile", str(PROJECT / "Snakefile")]
        os.execv(sys.executable, [*snakemake, *sys.argv[2:]])
    arguments = parser.parse_args()

    from samscope.benchmarks.suite import run_benchmarks  # Imports torch, which `run` needn't.

    try:
        run_benchmarks(arguments.stages, arguments.model, arguments.device, arguments.precision)
    except InputError as error:
        sys.exit(f"samscope: {error}")
