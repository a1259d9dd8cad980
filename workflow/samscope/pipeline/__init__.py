"""The workflow's config, plan and commands. They need only the packages that Snakemake installs."""
