# These run first and on the submitting machine: compute nodes are often offline, and a wrong
# name should fail before any long job.


rule fetch_source:
    """Download a raw data set unless its folder exists, and record where it is."""
    output:
        out=RESULTS / "sources/{source}.json",
    log:
        RESULTS / "logs/fetch_source/{source}.log",
    wildcard_constraints:
        source=one_of(PLAN.sources),
    priority: 1
    localrule: True
    conda:
        conda_env("data")
    threads: 1
    resources:
        mem_mb=growing(1000),
        runtime=growing(600),
    params:
        call=call(
            "pipeline.steps.datasets:fetch_source",
            folder=lambda wildcards: PLAN.sources[wildcards.source].folder,
            also=lambda wildcards: PLAN.sources[wildcards.source].also,
            archives=lambda wildcards: PLAN.sources[wildcards.source].archives,
            downloads=PLAN.downloads,
        ),
        files=named_files,
        state=lambda wildcards: PLAN.sources[wildcards.source].state,
    shell:
        STEP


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
    threads: 1
    resources:
        mem_mb=growing(2000),
        runtime=growing(120),
    params:
        call=call(
            "models.weights:fetch_weights",
            model=lambda wildcards: wildcards.model,
            entry=lambda wildcards: CONFIG["models"][wildcards.model],
        ),
        files=named_files,
        state=PLAN.weights_state,
    shell:
        STEP


rule fetch:
    """Get every data set and network that the config names."""
    input:
        expand(rules.fetch_source.output, source=PLAN.sources),
        expand(rules.fetch_weights.output, model=CONFIG["models"]),
