rule prompt_boxes:
    input:
        object_set=OBJECT_SET,
    output:
        RESULTS / "prompts/{dataset}/{shard}.box.parquet",
    log:
        RESULTS / "logs/prompt_boxes/{dataset}/{shard}.log",
    conda:
        conda_env("data")
    threads: 1
    resources:
        mem_mb=growing(2000),
        runtime=growing(30),
    params:
        code=code_hash("prompt_boxes"),
        settings=settings(
            points=lambda wildcards: PLAN.datasets[wildcards.dataset]["box_points"],
            seed=CONFIG["seed"],
        ),
    shell:
        "step prompt_boxes --log {log:q} --settings {params.settings:q}"
        " --object-set {input.object_set:q} --out {output:q}"


# The features themselves aren't a declared output, so a re-run or a failure keeps them.
rule embed_images:
    input:
        object_set=OBJECT_SET,
        weights=rules.fetch_weights.output,
    output:
        RESULTS / "features/{model}/{dataset}/{shard}.json",
    log:
        RESULTS / "logs/embed_images/{model}/{dataset}/{shard}.log",
    conda:
        conda_env("models")
    threads: 8
    resources:
        mem_mb=growing(8000),
        runtime=growing(240),
        gpu=CONFIG["gpus_per_job"],
    params:
        code=code_hash("embed_images"),
        settings=settings(
            store=RESULTS / "features/store",
            precision=CONFIG["precision"],
        ),
    shell:
        "device_step embed_images --log {log:q} --settings {params.settings:q}"
        " --object-set {input.object_set:q} --weights {input.weights:q} --out {output:q}"


rule score_prompts:
    input:
        object_set=OBJECT_SET,
        prompts=rules.prompt_boxes.output,
        weights=rules.fetch_weights.output,
        embedded=rules.embed_images.output,
    output:
        RESULTS / "scores/{model}/{dataset}/{shard}.box.parquet",
    log:
        RESULTS / "logs/score_prompts/{model}/{dataset}/{shard}.log",
    conda:
        conda_env("models")
    threads: 1
    resources:
        mem_mb=growing(6000),
        runtime=growing(120),
        gpu=CONFIG["gpus_per_job"],
    params:
        code=code_hash("score_prompts"),
        settings=settings(keep="oracle"),
    shell:
        "device_step score_prompts --log {log:q} --settings {params.settings:q}"
        " --object-set {input.object_set:q} --prompts {input.prompts:q}"
        " --weights {input.weights:q} --embedded {input.embedded:q} --out {output:q}"


rule vote_masks:
    input:
        object_set=OBJECT_SET,
        scores=rules.score_prompts.output,
    output:
        RESULTS / "scores/{model}/{dataset}/{shard}.vote.parquet",
    log:
        RESULTS / "logs/vote_masks/{model}/{dataset}/{shard}.log",
    conda:
        conda_env("data")
    threads: 1
    resources:
        mem_mb=growing(1000),
        runtime=growing(10),
    params:
        code=code_hash("vote_masks"),
    shell:
        "step vote_masks --log {log:q} --object-set {input.object_set:q}"
        " --scores {input.scores:q} --out {output:q}"
