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
    conda:
        conda_env("models")
    threads: 8
    resources:
        mem_mb=growing(12000),
        runtime=growing(90),
        gpu=CONFIG["gpus_per_job"],
    params:
        call=call(
            "papers.limits.experiments.stages:evaluate_stages",
            fitting=lambda wildcards: CONFIG["limits"]["stage_fitting"],
            with_controls=lambda wildcards: wildcards.model
            == CONFIG["limits"]["stages"][wildcards.dataset][0],
            cache_dir=RESULTS / "features/store",
            seed=SEED,
            precision=CONFIG["precision"],
        ),
        files=named_files,
    shell:
        DEVICE_STEP


rule compose_lattices:
    """Paint one shard of lines, trees and meshes of each width, gap and contrast."""
    input:
        textures=PLAN.parent_shards(OBJECT_SET, "textures"),
    output:
        out=directory(OBJECT_SET),
    log:
        RESULTS / "logs/compose_lattices/{dataset}/{shard}.log",
    wildcard_constraints:
        dataset=one_of(PLAN.of_kind("lattices")),
    conda:
        conda_env("data")
    threads: 1
    resources:
        mem_mb=growing(2000),
        runtime=growing(30),
    params:
        call=call(
            "papers.limits.experiments.dense_shapes:compose_lattices",
            shard=PLAN.shard,
            dataset=PLAN.keys_of_dataset("draws", "gaps", "widths"),
            seed=SEED,
        ),
        files=named_files,
    shell:
        STEP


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
    threads: 1
    resources:
        mem_mb=growing(2000),
        runtime=growing(30),
    params:
        call=call(
            "papers.limits.experiments.dense_shapes:magnify_crops",
            shard=PLAN.shard,
            dataset=PLAN.keys_of_dataset("count", "objects", "zoom"),
            seed=SEED,
        ),
        files=named_files,
    shell:
        STEP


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
    threads: 1
    resources:
        mem_mb=growing(6000),
        runtime=growing(60),
        gpu=CONFIG["gpus_per_job"],
    params:
        call=call("papers.limits.experiments.gaps:score_gaps"),
        files=named_files,
    shell:
        DEVICE_STEP
