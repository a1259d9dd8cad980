# These run first and on the submitting machine: compute nodes are often offline, and a wrong
# name should fail before any long job.


rule fetch_source:
    """Download a raw data set unless its folder exists, and record its place and files."""
    output:
        out=RESULTS / "sources/{folder}.json",
        checksums=RESULTS / "inputs/{folder}.sha256",
    log:
        RESULTS / "logs/fetch_source/{folder}.log",
    wildcard_constraints:
        folder=one_of(PLAN.sources),
    priority: 1
    localrule: True
    conda:
        conda_env("data")
    params:
        **step(
            "datasets.steps:fetch_source",
            folder=lambda wildcards: PLAN.sources[wildcards.folder].folder,
            listed_as=PLAN.listed_as,
            also=lambda wildcards: PLAN.sources[wildcards.folder].also,
            archives=lambda wildcards: PLAN.sources[wildcards.folder].archives,
            downloads=PLAN.downloads,
        ),
        state=lambda wildcards: PLAN.sources[wildcards.folder].state,
    message:
        "Finding the data in {wildcards.folder}"
    shell:
        COMMAND


rule fetch_weights:
    """Find or download a network's weights, and record where they are and their hash."""
    output:
        out=RESULTS / "weights/{model}.json",
    log:
        RESULTS / "logs/fetch_weights/{model}.log",
    priority: 1
    localrule: True
    conda:
        conda_env("models")
    params:
        **step(
            "models.weights:fetch_weights",
            model=lambda wildcards: wildcards.model,
            entry=lambda wildcards: CONFIG["models"][wildcards.model],
        ),
        state=PLAN.weights_state,
    message:
        "Finding the weights of {wildcards.model}"
    shell:
        COMMAND


rule fetch:
    """Get every data set and network that the config names."""
    input:
        expand(rules.fetch_source.output, folder=PLAN.sources),
        expand(rules.fetch_weights.output, model=PLAN.needed_networks),
