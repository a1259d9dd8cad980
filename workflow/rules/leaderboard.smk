# Our own comparison of models. docs/leaderboard.md describes it.


rule score_entrant:
    """Score a SAM with the leaderboard's prompts: a box, and simulated clicks."""
    input:
        object_set=OBJECT_SET,
        weights=rules.fetch_weights.output,
        embedded=rules.embed_images.output,
    output:
        out=RESULTS / "leaderboard/{model}/{dataset}/{shard}.parquet",
    log:
        RESULTS / "logs/score_entrant/{model}/{dataset}/{shard}.log",
    benchmark:
        RESULTS / "benchmarks/score_entrant/{model}/{dataset}/{shard}.tsv"
    conda:
        conda_env("models")
    resources:
        **PLAN.asks(mem_mb=6000, minutes=60, gpu=True),
    params:
        **step("papers.leaderboard.scoring:score_entrant"),
    message:
        "Prompting {wildcards.model} on {wildcards.dataset}/{wildcards.shard}"
    shell:
        COMMAND


use rule score_entrant as score_entrant_class with:
    input:
        object_set=OBJECT_SET,
        weights=rules.check_class.output,
    wildcard_constraints:
        model=one_of(PLAN.classes),
    conda:
        PLAN.class_env
    threads: THREADS
    resources:
        **PLAN.asks(mem_mb=12000, minutes=120, gpu=True),
    params:
        **of_class("papers.leaderboard.scoring:score_entrant_class"),


rule time_entrant:
    """Time a SAM on one image. The job has one core, so that all times compare."""
    input:
        object_sets=lambda wildcards: PLAN.shard_files(OBJECT_SET, [wildcards.dataset]),
        weights=rules.fetch_weights.output,
    output:
        out=RESULTS / "times/{model}/{dataset}.parquet",
    log:
        RESULTS / "logs/time_entrant/{model}/{dataset}.log",
    conda:
        conda_env("models")
    resources:
        **PLAN.asks(mem_mb=12000, minutes=30, gpu=True),
    params:
        **step("papers.leaderboard.scoring:time_entrant", precision=PLAN.precision),
    message:
        "Timing {wildcards.model}"
    shell:
        COMMAND


use rule time_entrant as time_entrant_class with:
    input:
        object_sets=lambda wildcards: PLAN.shard_files(OBJECT_SET, [wildcards.dataset]),
        weights=rules.check_class.output,
    wildcard_constraints:
        model=one_of(PLAN.classes),
    conda:
        PLAN.class_env
    params:
        **of_class("papers.leaderboard.scoring:time_entrant_class"),


use rule limits_branching as leaderboard with:
    input:
        *reads("leaderboard", entries=rules.score_entrant.output, times=rules.time_entrant.output),
    pathvars:
        target="leaderboard",
    params:
        **computes("leaderboard", "ranking:rank_models", draw="figure:draw_scores"),


use rule limits_table1 as leaderboard_real with:
    input:
        *reads("leaderboard_real", entries=rules.score_entrant.output),
    pathvars:
        target="leaderboard_real",
    params:
        **computes("leaderboard_real", "real_images:compare_with_real"),
