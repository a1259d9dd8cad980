rule embed_images:
    """Encode those images of a shard that the embedding cache doesn't hold yet."""
    input:
        PLAN.of_earlier_seed("features/{model}/{dataset}/{shard}.json"),
        object_set=OBJECT_SET,
        weights=rules.fetch_weights.output,
    output:
        out=RESULTS / "features/{model}/{dataset}/{shard}.json",
    log:
        RESULTS / "logs/embed_images/{model}/{dataset}/{shard}.log",
    benchmark:
        RESULTS / "benchmarks/embed_images/{model}/{dataset}/{shard}.tsv"
    conda:
        conda_env("models")
    threads: THREADS
    resources:
        **PLAN.asks(mem_mb=12000, minutes=240, gpu=True),
    params:
        **step(
            "inference.steps:embed_images",
            cache_dir=CACHE / "embeddings",
            precision=PLAN.precision,
        ),
    message:
        "Encoding {wildcards.dataset}/{wildcards.shard} with {wildcards.model}"
    shell:
        COMMAND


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
    benchmark:
        RESULTS / "benchmarks/score_boxes/{model}/{dataset}/{shard}.tsv"
    conda:
        conda_env("models")
    resources:
        **PLAN.asks(mem_mb=6000, minutes=120, gpu=True),
    params:
        **step(
            "inference.box_scores:score_boxes",
            points=lambda wildcards: PLAN.datasets[wildcards.dataset]["box_points"],
            seed=SEED,
        ),
    message:
        "Scoring {wildcards.dataset}/{wildcards.shard} with {wildcards.model}"
    shell:
        COMMAND


rule check_class:
    """Try a user's own class on one small image, so that a mistake shows before the long jobs."""
    output:
        out=RESULTS / "weights/{model}.json",
    log:
        RESULTS / "logs/check_class/{model}.log",
    wildcard_constraints:
        model=one_of(PLAN.classes),
    priority: 1
    conda:
        PLAN.class_env
    threads: THREADS
    resources:
        **PLAN.asks(mem_mb=12000, minutes=20, gpu=True),
    params:
        **of_class(
            "inference.custom_model:check_class",
            model=lambda wildcards: wildcards.model,
            with_points="leaderboard" in CONFIG,
        ),
    message:
        "Trying the class of {wildcards.model}"
    shell:
        COMMAND


rule score_boxes_of_class:
    """Score the same prompts with a user's own class, which also encodes the images."""
    input:
        PLAN.of_earlier_seed("scores/{model}/{dataset}/{shard}.box.parquet"),
        object_set=OBJECT_SET,
        weights=rules.check_class.output,
    output:
        out=RESULTS / "scores/{model}/{dataset}/{shard}.box.parquet",
    log:
        RESULTS / "logs/score_boxes/{model}/{dataset}/{shard}.log",
    wildcard_constraints:
        model=one_of(PLAN.classes),
    conda:
        PLAN.class_env
    threads: THREADS
    resources:
        **PLAN.asks(mem_mb=12000, minutes=360, gpu=True),
    params:
        **of_class(
            "inference.box_scores:score_boxes_of_class",
            cache_dir=CACHE / "features" if PLAN.later_seeds else None,
            points=lambda wildcards: PLAN.datasets[wildcards.dataset]["box_points"],
            seed=SEED,
        ),
    message:
        "Scoring {wildcards.dataset}/{wildcards.shard} with {wildcards.model}"
    shell:
        COMMAND


rule vote_masks:
    """Score the majority vote of each synthetic object's masks over its textures."""
    input:
        object_set=OBJECT_SET,
        # As text, since either of the two rules above may write it.
        scores=str(rules.score_boxes.output.out),
    output:
        out=RESULTS / "scores/{model}/{dataset}/{shard}.vote.parquet",
    log:
        RESULTS / "logs/vote_masks/{model}/{dataset}/{shard}.log",
    wildcard_constraints:
        model=one_of(CONFIG["models"]),
    conda:
        conda_env("data")
    resources:
        **PLAN.asks(mem_mb=1000, minutes=10),
    params:
        **step("papers.limits.experiments.synthetic_trees:vote_masks"),
    message:
        "Voting on {wildcards.dataset}/{wildcards.shard} with {wildcards.model}"
    shell:
        COMMAND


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
            model=computed_on(CONFIG, wildcards.dataset),
            **wildcards,
        ),
    output:
        out=RESULTS / "controls/{dataset}/{shard}.parquet",
    log:
        RESULTS / "logs/score_controls/{dataset}/{shard}.log",
    conda:
        conda_env("data")
    resources:
        **PLAN.asks(mem_mb=2000, minutes=120),
    params:
        **step("papers.limits.experiments.controls:score_controls"),
    message:
        "Scoring the controls on {wildcards.dataset}/{wildcards.shard}"
    shell:
        COMMAND


rule evaluate_finetuning:
    """Tune on some of a data set's images, and score on others beside the baselines."""
    input:
        object_sets=lambda wildcards: PLAN.shard_files(OBJECT_SET, [wildcards.dataset]),
        weights=lambda wildcards: expand(
            rules.fetch_weights.output, model=CONFIG["limits"]["models"][0]
        ),
        resnet=lambda wildcards: expand(
            rules.fetch_weights.output, model=CONFIG["limits"]["texture_network"]
        ),
    output:
        out=RESULTS / "remedies/{dataset}/{labelled}.parquet",
    log:
        RESULTS / "logs/evaluate_finetuning/{dataset}/{labelled}.log",
    benchmark:
        RESULTS / "benchmarks/evaluate_finetuning/{dataset}/{labelled}.tsv"
    wildcard_constraints:
        labelled=r"\d+",
    conda:
        conda_env("models")
    resources:
        **PLAN.asks(mem_mb=6000, minutes=60, gpu=True),
    params:
        **step(
            "papers.limits.experiments.finetuning:evaluate_finetuning",
            prompt=lambda wildcards: CONFIG["limits"]["remedies"][wildcards.dataset],
            labelled=lambda wildcards: int(wildcards.labelled),
            cache_dir=CACHE / "tuning",
            features_dir=CACHE / "embeddings",
            seed=SEED,
            precision=PLAN.precision,
        ),
    message:
        "Fine-tuning on {wildcards.labelled} images of {wildcards.dataset}"
    shell:
        COMMAND


if PLAN.baselines:

    rule take_baseline:
        """Copy one model's results out of the baselines, once it is sure to have seen our objects."""
        input:
            bundle=PLAN.baselines.path,
            object_sets=lambda wildcards: PLAN.shard_files(OBJECT_SET, [wildcards.dataset]),
            checksums=lambda wildcards: PLAN.checksum_files([wildcards.dataset]),
        output:
            out=RESULTS / TAKEN,
        log:
            RESULTS / "logs/take_baseline/{table}/{model}/{dataset}.log",
        wildcard_constraints:
            table=one_of(TABLES),
            model=r"\w+",
        priority: 1
        localrule: True
        conda:
            conda_env("data")
        params:
            **step(
                "pipeline.take_baseline:take_baseline",
                table=lambda wildcards: wildcards.table,
                model=lambda wildcards: wildcards.model,
                dataset=lambda wildcards: wildcards.dataset,
                files=lambda wildcards: PLAN.baselines.files(**wildcards, seed=SEED),
            ),
            state=fingerprint(PLAN.baselines.path),
        message:
            "Taking the {wildcards.table} of {wildcards.model} on {wildcards.dataset}"
        shell:
            COMMAND
