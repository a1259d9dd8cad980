"""What the Snakefile works out before any job. It needs only what Snakemake installs."""
