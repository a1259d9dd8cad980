# Each kind of data set has one rule that writes it. No later rule knows which.
OBJECT_SET = RESULTS / "object_sets/{dataset}/{shard}"


rule import_dataset:
    """Read one shard of a raw data set as an object set."""
    input:
        source=PLAN.source_file(rules.fetch_source.output.out),
    output:
        out=directory(OBJECT_SET),
    log:
        RESULTS / "logs/import_dataset/{dataset}/{shard}.log",
    wildcard_constraints:
        dataset=one_of(PLAN.raw_datasets),
    conda:
        conda_env("data")
    resources:
        **PLAN.asks(mem_mb=6000, minutes=120),
    params:
        **step(
            "datasets.steps:import_dataset",
            shard=PLAN.shard,
            dataset=PLAN.keys_of_dataset(),
            seed=SEED,
        ),
    message:
        "Reading {wildcards.dataset}/{wildcards.shard}"
    shell:
        COMMAND


rule generate_demo:
    """Draw one shard of a data set that is generated from nothing."""
    output:
        out=directory(OBJECT_SET),
    log:
        RESULTS / "logs/generate_demo/{dataset}/{shard}.log",
    wildcard_constraints:
        dataset=one_of(PLAN.demo_datasets),
    conda:
        conda_env("data")
    resources:
        **PLAN.asks(mem_mb=1000, minutes=10),
    params:
        **step(
            "datasets.steps:generate_demo",
            shard=PLAN.shard,
            dataset=PLAN.keys_of_dataset(),
            seed=SEED,
        ),
    message:
        "Drawing {wildcards.dataset}/{wildcards.shard}"
    shell:
        COMMAND


use rule generate_demo as draw_suite with:
    wildcard_constraints:
        dataset=one_of(PLAN.of_kind("benchmark_suite")),
    params:
        **step(
            "papers.leaderboard.suite:draw_suite",
            shard=PLAN.shard,
            dataset=PLAN.keys_of_dataset("version"),
        ),


rule compose_trees:
    """Paint one shard of generated shapes with pairs of textures."""
    input:
        masks=PLAN.parent_shards(OBJECT_SET, "masks"),
        textures=PLAN.parent_shards(OBJECT_SET, "textures"),
    output:
        out=directory(OBJECT_SET),
    log:
        RESULTS / "logs/compose_shapes/{dataset}/{shard}.log",
    wildcard_constraints:
        dataset=one_of(PLAN.of_kind("synthetic_trees")),
    conda:
        conda_env("data")
    resources:
        **PLAN.asks(mem_mb=2000, minutes=30),
    params:
        **step(
            "papers.limits.experiments.synthetic_trees:compose_trees",
            shard=PLAN.shard,
            dataset=PLAN.keys_of_dataset(),
            seed=SEED,
        ),
    message:
        "Painting {wildcards.dataset}/{wildcards.shard}"
    shell:
        COMMAND


use rule compose_trees as compose_branching with:
    input:
        textures=PLAN.parent_shards(OBJECT_SET, "textures"),
    wildcard_constraints:
        dataset=one_of(PLAN.of_kind("branching_shapes")),
    params:
        **step(
            "papers.limits.experiments.branching_shapes:compose_branching",
            shard=PLAN.shard,
            dataset=PLAN.keys_of_dataset("draws"),
            seed=SEED,
        ),


use rule compose_trees as compose_lattices with:
    input:
        textures=PLAN.parent_shards(OBJECT_SET, "textures"),
    wildcard_constraints:
        dataset=one_of(PLAN.of_kind("lattices")),
    params:
        **step(
            "papers.limits.experiments.dense_shapes:compose_lattices",
            shard=PLAN.shard,
            dataset=PLAN.keys_of_dataset("draws", "gaps", "widths"),
            seed=SEED,
        ),


rule list_skipped:
    """List every file and object that a data set left out, with the reason."""
    input:
        object_sets=lambda wildcards: PLAN.shard_files(OBJECT_SET, [wildcards.dataset]),
    output:
        out=RESULTS / "skipped/{dataset}.csv",
    log:
        RESULTS / "logs/list_skipped/{dataset}.log",
    localrule: True
    conda:
        conda_env("data")
    params:
        **step("datasets.steps:list_skipped"),
    message:
        "Listing what {wildcards.dataset} leaves out"
    shell:
        COMMAND
