"""The workflow's Python side: config, plan and steps.

What the Snakefile imports needs only what Snakemake itself installs.
"""
