# The count search scores a whole data set, so here a job is a data set rather than a shard.


rule import_clicks:
    input:
        source=PLAN.source_file(rules.fetch_source.output),
    output:
        logs=RESULTS / "prompting/{dataset}/logs.parquet",
        skipped=RESULTS / "skipped/{dataset}.clicks.csv",
    log:
        RESULTS / "logs/import_clicks/{dataset}.log",
    conda:
        conda_env("data")
    threads: 1
    resources:
        mem_mb=growing(2000),
        runtime=growing(20),
    params:
        code=code_hash("import_clicks"),
        settings=settings(dataset=lambda wildcards: wildcards.dataset, subset=PROMPTING.subset),
    shell:
        "step import_clicks --log {log:q} --settings {params.settings:q}"
        " --source {input.source:q} --out {output.logs:q} --skipped {output.skipped:q}"


rule score_clicks:
    input:
        object_sets=PROMPTING.shards(OBJECT_SET),
        embedded=PROMPTING.shards(rules.embed_images.output),
        weights=PROMPTING.model_file(rules.fetch_weights.output, "model"),
        logs=branch(PROMPTING.subset, then=rules.import_clicks.output.logs, otherwise=[]),
    output:
        RESULTS / "prompting/{dataset}/clicks.parquet",
    log:
        RESULTS / "logs/score_clicks/{dataset}.log",
    conda:
        conda_env("models")
    threads: 1
    resources:
        mem_mb=growing(6000),
        runtime=growing(120),
        gpu=CONFIG["gpus_per_job"],
    params:
        code=code_hash("score_clicks"),
        settings=settings(
            subjects=PROMPTING.subjects,
            feedback_clicks=PROMPTING.setting("feedback_clicks"),
            reported_step=PROMPTING.setting("reported_step"),
        ),
    shell:
        "device_step score_clicks --log {log:q} --settings {params.settings:q}"
        " --object-sets {input.object_sets:q} --embedded {input.embedded:q}"
        " --weights {input.weights:q} --logs {input.logs:q} --out {output:q}"


rule search_points:
    input:
        object_sets=PROMPTING.shards(OBJECT_SET),
        embedded=PROMPTING.shards(rules.embed_images.output),
        weights=PROMPTING.model_file(rules.fetch_weights.output, "model"),
        salience=PROMPTING.model_file(rules.fetch_weights.output, "saliency_network"),
        clicks=rules.score_clicks.output,
    output:
        trials=RESULTS / "prompting/{dataset}/strategies.parquet",
        search=RESULTS / "prompting/{dataset}/search.parquet",
    log:
        RESULTS / "logs/search_points/{dataset}.log",
    conda:
        conda_env("models")
    threads: 1
    resources:
        mem_mb=growing(6000),
        runtime=growing(480),
        gpu=CONFIG["gpus_per_job"],
    params:
        code=code_hash("search_points"),
        settings=settings(
            subjects=PROMPTING.subjects,
            start=PROMPTING.start,
            candidates=PROMPTING.setting("point_counts"),
            quirks=PROMPTING.setting("quirks"),
            reference=PROMPTING.reference,
        ),
    shell:
        "device_step search_points --log {log:q} --settings {params.settings:q}"
        " --object-sets {input.object_sets:q} --embedded {input.embedded:q}"
        " --weights {input.weights:q} --salience {input.salience:q} --clicks {input.clicks:q}"
        " --out {output.trials:q} --search {output.search:q}"


rule measure_quirks:
    input:
        object_sets=PROMPTING.shards(OBJECT_SET),
        embedded=PROMPTING.shards(rules.embed_images.output),
        weights=PROMPTING.model_file(rules.fetch_weights.output, "model"),
        salience=PROMPTING.model_file(rules.fetch_weights.output, "saliency_network"),
    output:
        RESULTS / "prompting/{dataset}/quirks.parquet",
    log:
        RESULTS / "logs/measure_quirks/{dataset}.log",
    conda:
        conda_env("models")
    threads: 1
    resources:
        mem_mb=growing(6000),
        runtime=growing(120),
        gpu=CONFIG["gpus_per_job"],
    params:
        code=code_hash("measure_quirks"),
        settings=settings(subjects=PROMPTING.subjects, start=PROMPTING.start),
    shell:
        "device_step measure_quirks --log {log:q} --settings {params.settings:q}"
        " --object-sets {input.object_sets:q} --embedded {input.embedded:q}"
        " --weights {input.weights:q} --salience {input.salience:q} --out {output:q}"


TRIALS = PROMPTING.per_dataset(rules.score_clicks.output, rules.search_points.output.trials)


rule finetune_prompt_encoder:
    input:
        object_sets=PROMPTING.shards(OBJECT_SET),
        embedded=PROMPTING.shards(rules.embed_images.output),
        weights=PROMPTING.model_file(rules.fetch_weights.output, "model"),
        trials=TRIALS,
    output:
        tuned=RESULTS / "finetuned/{source}.safetensors",
        history=RESULTS / "finetuned/{source}.csv",
        scores=RESULTS / "finetuned/{source}.parquet",
    log:
        RESULTS / "logs/finetune_prompt_encoder/{source}.log",
    wildcard_constraints:
        source=one_of(PROMPTING.sources),
    conda:
        conda_env("models")
    threads: 1
    resources:
        mem_mb=growing(8000),
        runtime=growing(720),
        gpu=CONFIG["gpus_per_job"],
    params:
        settings=settings(
            source=lambda wildcards: wildcards.source,
            subjects=PROMPTING.subjects,
            finetuning=PROMPTING.setting("finetuning"),
            code=code_hash("finetune_prompt_encoder"),
        ),
    shell:
        "device_step finetune_prompt_encoder --log {log:q} --settings {params.settings:q}"
        " --object-sets {input.object_sets:q} --embedded {input.embedded:q}"
        " --weights {input.weights:q} --trials {input.trials:q}"
        " --tuned {output.tuned:q} --history {output.history:q} --out {output.scores:q}"


rule describe_prompts:
    input:
        object_sets=PROMPTING.shards(OBJECT_SET),
        trials=TRIALS,
        object_counts=PROMPTING.object_counts,
    output:
        RESULTS / "prompting/{dataset}/features.parquet",
    log:
        RESULTS / "logs/describe_prompts/{dataset}.log",
    conda:
        conda_env("data")
    threads: 1
    resources:
        mem_mb=growing(2000),
        runtime=growing(30),
    params:
        code=code_hash("describe_prompts"),
        settings=settings(subset=PROMPTING.subset, reference=PROMPTING.reference),
    shell:
        "step describe_prompts --log {log:q} --settings {params.settings:q}"
        " --object-sets {input.object_sets:q} --trials {input.trials:q}"
        " --object-counts {input.object_counts:q} --out {output:q}"
