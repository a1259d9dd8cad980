# Each kind of data set has one rule that writes it. No later rule knows which.
OBJECT_SET = RESULTS / "object_sets/{dataset}/{shard}"


rule import_dataset:
    """Read one shard of a raw data set as an object set."""
    input:
        source=PLAN.source_file(rules.fetch_source.output),
    output:
        out=directory(OBJECT_SET),
    log:
        RESULTS / "logs/import_dataset/{dataset}/{shard}.log",
    wildcard_constraints:
        dataset=one_of(PLAN.raw_datasets),
    conda:
        conda_env("data")
    threads: 1
    resources:
        mem_mb=growing(6000),
        runtime=growing(120),
    params:
        call=call(
            "pipeline.steps.datasets:import_dataset",
            shard=PLAN.shard,
            dataset=PLAN.keys_of_dataset(),
            seed=SEED,
        ),
        files=named_files,
    shell:
        STEP


rule generate_demo:
    """Draw one shard of a demo data set."""
    output:
        out=directory(OBJECT_SET),
    log:
        RESULTS / "logs/generate_demo/{dataset}/{shard}.log",
    wildcard_constraints:
        dataset=one_of(PLAN.demo_datasets),
    conda:
        conda_env("data")
    threads: 1
    resources:
        mem_mb=growing(1000),
        runtime=growing(10),
    params:
        call=call(
            "pipeline.steps.datasets:generate_demo",
            shard=PLAN.shard,
            dataset=PLAN.keys_of_dataset(),
            seed=SEED,
        ),
        files=named_files,
    shell:
        STEP


rule compose_trees:
    """Paint one shard of tree-like shapes with pairs of textures."""
    input:
        masks=PLAN.parent_shards(OBJECT_SET, "masks"),
        textures=PLAN.parent_shards(OBJECT_SET, "textures"),
    output:
        out=directory(OBJECT_SET),
    log:
        RESULTS / "logs/compose_trees/{dataset}/{shard}.log",
    wildcard_constraints:
        dataset=one_of(PLAN.of_kind("synthetic_trees")),
    conda:
        conda_env("data")
    threads: 1
    resources:
        mem_mb=growing(2000),
        runtime=growing(30),
    params:
        call=call(
            "papers.limits.experiments.synthetic_trees:compose_trees",
            shard=PLAN.shard,
            dataset=PLAN.keys_of_dataset(),
            seed=SEED,
        ),
        files=named_files,
    shell:
        STEP


rule compose_branching:
    """Paint one shard of bars, winding lines and trees of equal width and area."""
    input:
        textures=PLAN.parent_shards(OBJECT_SET, "textures"),
    output:
        out=directory(OBJECT_SET),
    log:
        RESULTS / "logs/compose_branching/{dataset}/{shard}.log",
    wildcard_constraints:
        dataset=one_of(PLAN.of_kind("branching_shapes")),
    conda:
        conda_env("data")
    threads: 1
    resources:
        mem_mb=growing(2000),
        runtime=growing(30),
    params:
        call=call(
            "papers.limits.experiments.branching_shapes:compose_branching",
            shard=PLAN.shard,
            dataset=PLAN.keys_of_dataset("draws"),
            seed=SEED,
        ),
        files=named_files,
    shell:
        STEP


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
    threads: 1
    resources:
        mem_mb=growing(1000),
        runtime=growing(10),
    params:
        call=call("pipeline.steps.datasets:list_skipped"),
        files=named_files,
    shell:
        STEP
