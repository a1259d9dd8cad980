rule measure_shapes:
    """Measure each object's size and tree-likeness."""
    input:
        object_set=OBJECT_SET,
    output:
        out=RESULTS / "objects/{dataset}/{shard}.shapes.parquet",
    log:
        RESULTS / "logs/measure_shapes/{dataset}/{shard}.log",
    conda:
        conda_env("data")
    threads: 1
    resources:
        mem_mb=growing(2000),
        runtime=growing(60),
    params:
        call=call(
            "pipeline.steps.measures:measure_shapes", settings=CONFIG["tree_likeness"], seed=SEED
        ),
        files=named_files,
    shell:
        STEP


rule measure_textures:
    """Measure how well each object's texture can be told from its surroundings'."""
    input:
        object_set=OBJECT_SET,
        weights=lambda wildcards: expand(
            rules.fetch_weights.output, model=CONFIG["limits"]["texture_network"]
        ),
    output:
        out=RESULTS / "objects/{dataset}/{shard}.textures.parquet",
    log:
        RESULTS / "logs/measure_textures/{dataset}/{shard}.log",
    conda:
        conda_env("models")
    threads: 1
    resources:
        mem_mb=growing(3000),
        runtime=growing(180),
    params:
        call=call(
            "pipeline.steps.measures:measure_textures",
            settings=PLAN.texture_settings,
            cache_dir=CACHE / "textures",
            seed=SEED,
        ),
        files=named_files,
    shell:
        STEP
