"""The workflow's Python side: its config, its plan, and the steps that both papers share.

The modules that the Snakefile imports need only the packages that Snakemake itself installs.
"""
