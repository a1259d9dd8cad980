# These run first and on the submitting machine: compute nodes are often offline, and a wrong
# name should fail before any long job.


rule fetch_source:
    output:
        RESULTS / "sources/{source}.json",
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
        code=code_hash("fetch_source"),
        files=lambda wildcards: PLAN.sources[wildcards.source].state,
        settings=settings(
            folder=lambda wildcards: PLAN.sources[wildcards.source].folder,
            also=lambda wildcards: PLAN.sources[wildcards.source].also,
            archives=lambda wildcards: PLAN.sources[wildcards.source].archives,
            downloads=PLAN.downloads,
        ),
    shell:
        "step fetch_source --log {log:q} --settings {params.settings:q} --out {output:q}"


rule fetch_weights:
    output:
        RESULTS / "weights/{model}.json",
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
        code=code_hash("fetch_weights"),
        files=PLAN.weights_state,
        settings=settings(
            model=lambda wildcards: wildcards.model,
            entry=lambda wildcards: CONFIG["models"][wildcards.model],
        ),
    shell:
        "step fetch_weights --log {log:q} --settings {params.settings:q} --out {output:q}"


rule fetch:
    input:
        expand(rules.fetch_source.output, source=PLAN.sources),
        expand(rules.fetch_weights.output, model=CONFIG["models"]),
