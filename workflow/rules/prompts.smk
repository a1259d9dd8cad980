# The count search scores a whole data set, so here a job is a data set rather than a shard.
PROMPTING = PromptingPlan(PLAN)
EMBEDDINGS = {
    "object_sets": PROMPTING.files(OBJECT_SET),
    "embedded": PROMPTING.files(rules.embed_images.output),
    "weights": PROMPTING.model_file(rules.fetch_weights.output, "model"),
}
SALIENCY = PROMPTING.model_file(rules.fetch_weights.output, "saliency_network")


rule check_strategies:
    """Try the user's own strategies on one small image, so that a mistake shows at once."""
    output:
        out=RESULTS / "prompting/strategies.json",
    log:
        RESULTS / "logs/check_strategies.log",
    priority: 1
    conda:
        conda_env("models")
    threads: THREADS
    resources:
        **PLAN.asks(mem_mb=6000, minutes=10, gpu=True),
    params:
        **with_strategies("papers.prompting.experiments.strategies:check_strategies"),
    message:
        "Trying your strategies"
    shell:
        COMMAND


CHECKED = list(rules.check_strategies.output) if PLAN.strategies else []


rule import_clicks:
    """Read a PointPrompt set's logs into a table of prompts."""
    input:
        source=PLAN.source_file(rules.fetch_source.output.out),
    output:
        out=RESULTS / "prompting/{dataset}/logs.parquet",
        skipped=RESULTS / "skipped/{dataset}.clicks.csv",
    log:
        RESULTS / "logs/import_clicks/{dataset}.log",
    conda:
        conda_env("data")
    resources:
        **PLAN.asks(mem_mb=2000, minutes=20),
    params:
        **step(
            "papers.prompting.experiments.click_logs:import_clicks",
            dataset=lambda wildcards: wildcards.dataset,
            subset=PROMPTING.subset,
        ),
    message:
        "Reading the clicks of {wildcards.dataset}"
    shell:
        COMMAND


rule score_clicks:
    """Score the simulated clicker under each mask, and people's clicks where there are logs."""
    input:
        **EMBEDDINGS,
        logs=branch(PROMPTING.subset, then=rules.import_clicks.output.out, otherwise=[]),
    output:
        out=RESULTS / "prompting/{dataset}/clicks.parquet",
    log:
        RESULTS / "logs/score_clicks/{dataset}.log",
    benchmark:
        RESULTS / "benchmarks/score_clicks/{dataset}.tsv"
    conda:
        conda_env("models")
    resources:
        **PLAN.asks(mem_mb=6000, minutes=120, gpu=True),
    params:
        **step(
            "papers.prompting.experiments.clicks:score_clicks",
            sampling=PROMPTING.sampling,
            masks=PROMPTING.setting("optimise_for"),
            feedback_clicks=PROMPTING.setting("feedback_clicks"),
            reported_step=PROMPTING.setting("reported_step"),
        ),
    message:
        "Scoring clicks on {wildcards.dataset}"
    shell:
        COMMAND


rule search_points:
    """Find each strategy's best counts for each mask, and score the swaps with the clicks."""
    input:
        CHECKED,
        **EMBEDDINGS,
        saliency=SALIENCY,
        clicks=rules.score_clicks.output,
    output:
        out=RESULTS / "prompting/{dataset}/strategies.parquet",
        search=RESULTS / "prompting/{dataset}/search.parquet",
    log:
        RESULTS / "logs/search_points/{dataset}.log",
    benchmark:
        RESULTS / "benchmarks/search_points/{dataset}.tsv"
    conda:
        conda_env("models")
    resources:
        **PLAN.asks(mem_mb=6000, minutes=480, gpu=True),
    params:
        **with_strategies(
            "papers.prompting.experiments.point_search:search_points",
            sampling=PROMPTING.sampling,
            start=PROMPTING.start,
            masks=PROMPTING.setting("optimise_for"),
            candidates=PROMPTING.setting("point_counts"),
            quirks=PROMPTING.setting("quirks"),
            reference=PROMPTING.reference,
        ),
    message:
        "Searching point counts on {wildcards.dataset}"
    shell:
        COMMAND


rule score_budgets:
    """Score each strategy at each split of each budget into inclusion and exclusion points."""
    input:
        CHECKED,
        **EMBEDDINGS,
        saliency=SALIENCY,
    output:
        out=RESULTS / "prompting/{dataset}/budgets.parquet",
    log:
        RESULTS / "logs/score_budgets/{dataset}.log",
    benchmark:
        RESULTS / "benchmarks/score_budgets/{dataset}.tsv"
    conda:
        conda_env("models")
    resources:
        **PLAN.asks(mem_mb=6000, minutes=240, gpu=True),
    params:
        **with_strategies(
            "papers.prompting.experiments.point_search:score_budgets",
            sampling=PROMPTING.sampling,
            splits=PROMPTING.splits,
        ),
    message:
        "Scoring equal budgets on {wildcards.dataset}"
    shell:
        COMMAND


rule measure_quirks:
    """Score the strategies with each quirk of the authors' code."""
    input:
        **EMBEDDINGS,
        saliency=SALIENCY,
    output:
        out=RESULTS / "prompting/{dataset}/quirks.parquet",
    log:
        RESULTS / "logs/measure_quirks/{dataset}.log",
    conda:
        conda_env("models")
    resources:
        **PLAN.asks(mem_mb=6000, minutes=120, gpu=True),
    params:
        **step(
            "papers.prompting.experiments.point_search:measure_quirks",
            sampling=PROMPTING.sampling,
            start=PROMPTING.start,
        ),
    message:
        "Scoring the authors' quirks on {wildcards.dataset}"
    shell:
        COMMAND


rule score_tries:
    """Score several draws of random points for each object, of which a table takes the best."""
    input:
        **EMBEDDINGS,
    output:
        out=RESULTS / "prompting/{dataset}/tries.parquet",
    log:
        RESULTS / "logs/score_tries/{dataset}.log",
    conda:
        conda_env("models")
    resources:
        **PLAN.asks(mem_mb=6000, minutes=120, gpu=True),
    params:
        **step(
            "papers.prompting.experiments.point_search:score_tries",
            sampling=PROMPTING.sampling,
            start=PROMPTING.start,
            tries=PROMPTING.setting("tries"),
        ),
    message:
        "Scoring repeated tries on {wildcards.dataset}"
    shell:
        COMMAND


TRIALS = [rules.score_clicks.output.out, rules.search_points.output.out]


rule finetune_prompt_encoder:
    """Fine-tune on one source of prompts, and score the test images before and after."""
    input:
        **EMBEDDINGS,
        trials=PROMPTING.files(TRIALS),
    output:
        tuned=RESULTS / "finetuned/{source}.safetensors",
        history=RESULTS / "finetuned/{source}.csv",
        out=RESULTS / "finetuned/{source}.parquet",
    log:
        RESULTS / "logs/finetune_prompt_encoder/{source}.log",
    benchmark:
        RESULTS / "benchmarks/finetune_prompt_encoder/{source}.tsv"
    wildcard_constraints:
        source=one_of(PROMPTING.sources),
    conda:
        conda_env("models")
    resources:
        **PLAN.asks(mem_mb=8000, minutes=720, gpu=True),
    params:
        **step(
            "papers.prompting.experiments.finetuning:finetune_prompt_encoder",
            source=lambda wildcards: wildcards.source,
            sampling=PROMPTING.sampling,
            finetuning=PROMPTING.setting("finetuning"),
            reported_step=PROMPTING.setting("reported_step"),
        ),
    message:
        "Fine-tuning on the prompts of {wildcards.source}"
    shell:
        COMMAND


rule compute_prompt_features:
    """Measure 26 features of each prompt and its object."""
    input:
        object_sets=PROMPTING.files(OBJECT_SET),
        trials=PROMPTING.files(TRIALS),
        object_counts=PROMPTING.object_counts,
    output:
        out=RESULTS / "prompting/{dataset}/features.parquet",
    log:
        RESULTS / "logs/compute_prompt_features/{dataset}.log",
    conda:
        conda_env("data")
    resources:
        **PLAN.asks(mem_mb=2000, minutes=30),
    params:
        **step(
            "papers.prompting.experiments.features:compute_prompt_features",
            subset=PROMPTING.subset,
            reference=PROMPTING.reference,
        ),
    message:
        "Measuring the prompts of {wildcards.dataset}"
    shell:
        COMMAND


rule score_crowd_clicks:
    """Score people's unaided clicks, and each strategy with as many points."""
    input:
        CHECKED,
        object_set=OBJECT_SET,
        embedded=PROMPTING.shard_file(rules.embed_images.output, "people"),
        weights=PROMPTING.shard_file(rules.fetch_weights.output, "people"),
        saliency=SALIENCY,
        source=PLAN.source_file(rules.fetch_source.output.out),
    output:
        out=RESULTS / "people/{dataset}/{shard}.parquet",
    log:
        RESULTS / "logs/score_crowd_clicks/{dataset}/{shard}.log",
    conda:
        conda_env("models")
    resources:
        **PLAN.asks(mem_mb=6000, minutes=120, gpu=True),
    params:
        **with_strategies("papers.prompting.experiments.clicks:score_crowd_clicks", seed=SEED),
    message:
        "Scoring people's clicks on {wildcards.dataset}/{wildcards.shard}"
    shell:
        COMMAND


rule score_click_benchmark:
    """Score simulated clicks that each refine the mask before, up to an IoU of 0.95."""
    input:
        object_set=OBJECT_SET,
        embedded=PROMPTING.shard_file(rules.embed_images.output, "interactive"),
        weights=PROMPTING.shard_file(rules.fetch_weights.output, "interactive"),
    output:
        out=RESULTS / "refined/{dataset}/{shard}.parquet",
    log:
        RESULTS / "logs/score_click_benchmark/{dataset}/{shard}.log",
    conda:
        conda_env("models")
    resources:
        **PLAN.asks(mem_mb=6000, minutes=120, gpu=True),
    params:
        **step("papers.prompting.experiments.clicks:score_click_benchmark"),
    message:
        "Scoring refining clicks on {wildcards.dataset}/{wildcards.shard}"
    shell:
        COMMAND
