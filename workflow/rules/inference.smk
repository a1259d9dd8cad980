rule embed_images:
    """Encode those images of a shard that the embedding cache doesn't hold yet."""
    input:
        object_set=OBJECT_SET,
        weights=rules.fetch_weights.output,
    output:
        out=RESULTS / "features/{model}/{dataset}/{shard}.json",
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
        call=call(
            "pipeline.steps.inference:embed_images",
            cache_dir=RESULTS / "features/store",
            precision=CONFIG["precision"],
        ),
        files=named_files,
    shell:
        DEVICE_STEP


rule score_boxes:
    """Score each object under the Limits paper's prompt: a box, with any points."""
    input:
        object_set=OBJECT_SET,
        weights=rules.fetch_weights.output,
        embedded=rules.embed_images.output,
    output:
        out=RESULTS / "scores/{model}/{dataset}/{shard}.box.parquet",
    log:
        RESULTS / "logs/score_boxes/{model}/{dataset}/{shard}.log",
    conda:
        conda_env("models")
    threads: 1
    resources:
        mem_mb=growing(6000),
        runtime=growing(120),
        gpu=CONFIG["gpus_per_job"],
    params:
        call=call(
            "pipeline.steps.inference:score_boxes",
            points=lambda wildcards: PLAN.datasets[wildcards.dataset]["box_points"],
            seed=SEED,
        ),
        files=named_files,
    shell:
        DEVICE_STEP


rule vote_masks:
    """Score the majority vote of each synthetic object's masks over its textures."""
    input:
        object_set=OBJECT_SET,
        scores=rules.score_boxes.output,
    output:
        out=RESULTS / "scores/{model}/{dataset}/{shard}.vote.parquet",
    log:
        RESULTS / "logs/vote_masks/{model}/{dataset}/{shard}.log",
    conda:
        conda_env("data")
    threads: 1
    resources:
        mem_mb=growing(1000),
        runtime=growing(10),
    params:
        call=call("papers.limits.experiments.synthetic_trees:vote_masks"),
        files=named_files,
    shell:
        STEP


rule score_controls:
    """Score masks that need no model beside each model's, by IoU and by their contours."""
    input:
        object_set=OBJECT_SET,
        scores=lambda wildcards: expand(
            (
                rules.vote_masks.output
                if wildcards.dataset == CONFIG["limits"].get("synthetic")
                else rules.score_boxes.output
            ),
            model=models_on(CONFIG, wildcards.dataset),
            **wildcards,
        ),
    output:
        out=RESULTS / "controls/{dataset}/{shard}.parquet",
    log:
        RESULTS / "logs/score_controls/{dataset}/{shard}.log",
    conda:
        conda_env("data")
    threads: 1
    resources:
        mem_mb=growing(2000),
        runtime=growing(120),
    params:
        call=call("papers.limits.experiments.controls:score_controls"),
        files=named_files,
    shell:
        STEP


rule evaluate_finetuning:
    """Tune on some of a data set's images, and score on others beside the baselines."""
    input:
        object_sets=lambda wildcards: PLAN.shard_files(OBJECT_SET, [wildcards.dataset]),
        weights=lambda wildcards: expand(
            rules.fetch_weights.output, model=CONFIG["limits"]["models"][0]
        ),
    output:
        out=RESULTS / "remedies/{dataset}/{source}.parquet",
    log:
        RESULTS / "logs/evaluate_finetuning/{dataset}/{source}.log",
    wildcard_constraints:
        source=one_of(LABELLED),
    conda:
        conda_env("models")
    threads: 1
    resources:
        mem_mb=growing(6000),
        runtime=growing(60),
        gpu=CONFIG["gpus_per_job"],
    params:
        call=call(
            "papers.limits.experiments.finetuning:evaluate_finetuning",
            prompt=lambda wildcards: CONFIG["limits"]["remedies"][wildcards.dataset],
            labelled=lambda wildcards: int(wildcards.source),
            cache_dir=CACHE / "tuning",
            features_dir=RESULTS / "features/store",
            seed=SEED,
            precision=CONFIG["precision"],
        ),
        files=named_files,
    shell:
        DEVICE_STEP
