# The stages of a data set of kind styled_objects. Each writes an object set.
STYLED = PLAN.of_kind("styled_objects")
DIFFUSED = [name for name in STYLED if PLAN.datasets[name]["inpainting"] in CONFIG["models"]]


rule select_objects:
    """Choose the objects to style, and crop each to a square."""
    input:
        sources=PLAN.parent_shards(OBJECT_SET, "objects"),
    output:
        out=directory(RESULTS / "styling/{dataset}/{shard}/selected"),
    log:
        RESULTS / "logs/select_objects/{dataset}/{shard}.log",
    conda:
        conda_env("data")
    resources:
        **PLAN.asks(mem_mb=2000, minutes=20),
    params:
        **step(
            "papers.limits.experiments.composites:select_objects",
            shard=PLAN.shard,
            dataset=PLAN.keys_of_dataset("count", "side"),
            seed=SEED,
        ),
    message:
        "Selecting the objects of {wildcards.dataset}/{wildcards.shard}"
    shell:
        COMMAND


rule inpaint_backgrounds:
    """Remove each selected object from its photo, by diffusion or by its biharmonic stand-in."""
    input:
        selected=rules.select_objects.output,
        weights=PLAN.model_files(rules.fetch_weights.output, "inpainting"),
    output:
        out=directory(RESULTS / "styling/{dataset}/{shard}/backgrounds"),
    log:
        RESULTS / "logs/inpaint_backgrounds/{dataset}/{shard}.log",
    benchmark:
        RESULTS / "benchmarks/inpaint_backgrounds/{dataset}/{shard}.tsv"
    wildcard_constraints:
        dataset=one_of(DIFFUSED),
    conda:
        conda_env("models")
    threads: THREADS
    resources:
        **PLAN.asks(mem_mb=12000, minutes=120, gpu=True),
    params:
        **step(
            "papers.limits.experiments.inpainting:inpaint_backgrounds",
            shard=PLAN.shard,
            cache_dir=CACHE / "backgrounds",
            seed=SEED,
        ),
    message:
        "Inpainting {wildcards.dataset}/{wildcards.shard}"
    shell:
        COMMAND


use rule inpaint_backgrounds as inpaint_biharmonic with:
    wildcard_constraints:
        dataset=one_of(name for name in STYLED if name not in DIFFUSED),
    conda:
        conda_env("data")
    threads: 1
    resources:
        **PLAN.asks(mem_mb=4000, minutes=120),


rule alter_shapes:
    """Warp each selected object."""
    input:
        selected=rules.select_objects.output,
    output:
        out=directory(RESULTS / "styling/{dataset}/{shard}/warped"),
    log:
        RESULTS / "logs/alter_shapes/{dataset}/{shard}.log",
    conda:
        conda_env("data")
    resources:
        **PLAN.asks(mem_mb=1000, minutes=20),
    params:
        **step("papers.limits.experiments.composites:alter_shapes", shard=PLAN.shard, seed=SEED),
    message:
        "Warping {wildcards.dataset}/{wildcards.shard}"
    shell:
        COMMAND


rule compose_images:
    """Make each object's three composites, and draw a texture for it."""
    input:
        selected=rules.select_objects.output,
        backgrounds=rules.inpaint_backgrounds.output,
        warped=rules.alter_shapes.output,
        textures=PLAN.parent_shards(OBJECT_SET, "textures"),
    output:
        out=directory(RESULTS / "styling/{dataset}/{shard}/composites"),
    log:
        RESULTS / "logs/compose_images/{dataset}/{shard}.log",
    conda:
        conda_env("data")
    resources:
        **PLAN.asks(mem_mb=1000, minutes=20),
    params:
        **step("papers.limits.experiments.composites:compose_images", shard=PLAN.shard, seed=SEED),
    message:
        "Composing {wildcards.dataset}/{wildcards.shard}"
    shell:
        COMMAND


rule transfer_style:
    """Style each composite with its texture, at every intensity."""
    input:
        composites=rules.compose_images.output,
        weights=PLAN.model_files(rules.fetch_weights.output, "style_network"),
    output:
        out=directory(OBJECT_SET),
        transfers=RESULTS / "styling/{dataset}/{shard}/transfers.parquet",
    log:
        RESULTS / "logs/transfer_style/{dataset}/{shard}.log",
    benchmark:
        RESULTS / "benchmarks/transfer_style/{dataset}/{shard}.tsv"
    wildcard_constraints:
        dataset=one_of(STYLED),
    conda:
        conda_env("models")
    threads: THREADS
    resources:
        **PLAN.asks(mem_mb=12000, minutes=240, gpu=True),
    params:
        **step(
            "papers.limits.experiments.style_transfer:transfer_style",
            shard=PLAN.shard,
            dataset=PLAN.keys_of_dataset(
                "evaluations", "extra_alpha", "intensities", "style_scale"
            ),
            cache_dir=CACHE / "styled",
            precision=PLAN.precision,
        ),
    message:
        "Styling {wildcards.dataset}/{wildcards.shard}"
    shell:
        COMMAND
