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
    resources:
        **PLAN.asks(mem_mb=2000, minutes=60),
    params:
        **step("measures.steps:measure_shapes", settings=CONFIG["tree_likeness"], seed=SEED),
    message:
        "Measuring the shapes of {wildcards.dataset}/{wildcards.shard}"
    shell:
        COMMAND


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
    benchmark:
        RESULTS / "benchmarks/measure_textures/{dataset}/{shard}.tsv"
    conda:
        conda_env("models")
    resources:
        **PLAN.asks(mem_mb=3000, minutes=180),
    params:
        **step(
            "measures.steps:measure_textures",
            settings=PLAN.texture_settings,
            cache_dir=CACHE / "textures",
            seed=SEED,
        ),
    message:
        "Measuring the textures of {wildcards.dataset}/{wildcards.shard}"
    shell:
        COMMAND
