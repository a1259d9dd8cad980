# Our own experiments on where and when SAM fails: `limits_stages` and `limits_density`.


rule evaluate_stages:
    """Fit probes, prompt tokens and a decoder on some images, and score each on others."""
    input:
        object_sets=lambda wildcards: PLAN.shard_files(OBJECT_SET, [wildcards.dataset]),
        weights=rules.fetch_weights.output,
    output:
        out=RESULTS / "stages/{model}/{dataset}.parquet",
    log:
        RESULTS / "logs/evaluate_stages/{model}/{dataset}.log",
    benchmark:
        RESULTS / "benchmarks/evaluate_stages/{model}/{dataset}.tsv"
    conda:
        conda_env("models")
    threads: THREADS
    resources:
        **PLAN.asks(mem_mb=12000, minutes=90, gpu=True),
    params:
        **step(
            "papers.limits.experiments.stages:evaluate_stages",
            fitting=lambda wildcards: CONFIG["limits"]["stage_fitting"],
            with_controls=lambda wildcards: wildcards.model
            == CONFIG["limits"]["stages"][wildcards.dataset][0],
            cache_dir=CACHE / "embeddings",
            seed=SEED,
            precision=PLAN.precision,
        ),
    message:
        "Testing the stages of {wildcards.model} on {wildcards.dataset}"
    shell:
        COMMAND


rule magnify_crops:
    """Take a part of each photo's objects, as it lies in the photo and in a crop."""
    input:
        sources=PLAN.parent_shards(OBJECT_SET, "objects"),
    output:
        out=directory(OBJECT_SET),
    log:
        RESULTS / "logs/magnify_crops/{dataset}/{shard}.log",
    wildcard_constraints:
        dataset=one_of(PLAN.of_kind("magnified_crops")),
    conda:
        conda_env("data")
    resources:
        **PLAN.asks(mem_mb=2000, minutes=30),
    params:
        **step(
            "papers.limits.experiments.dense_shapes:magnify_crops",
            shard=PLAN.shard,
            dataset=PLAN.keys_of_dataset("count", "objects", "zoom"),
            seed=SEED,
        ),
    message:
        "Cropping {wildcards.dataset}/{wildcards.shard}"
    shell:
        COMMAND


rule score_gaps:
    """Score each object's box by IoU, and by the share of its gaps that the mask fills."""
    input:
        object_set=OBJECT_SET,
        weights=rules.fetch_weights.output,
        embedded=rules.embed_images.output,
    output:
        out=RESULTS / "gaps/{model}/{dataset}/{shard}.parquet",
    log:
        RESULTS / "logs/score_gaps/{model}/{dataset}/{shard}.log",
    conda:
        conda_env("models")
    resources:
        **PLAN.asks(mem_mb=6000, minutes=60, gpu=True),
    params:
        **step("papers.limits.experiments.gaps:score_gaps"),
    message:
        "Scoring the gaps of {wildcards.dataset}/{wildcards.shard} with {wildcards.model}"
    shell:
        COMMAND
