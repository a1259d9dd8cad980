# The stages of a data set of kind styled_objects. Each writes an object set.


rule select_objects:
    input:
        sources=PLAN.parent_shards(OBJECT_SET, "objects"),
    output:
        directory(RESULTS / "styling/{dataset}/{shard}/selected"),
    log:
        RESULTS / "logs/select_objects/{dataset}/{shard}.log",
    conda:
        conda_env("data")
    threads: 1
    resources:
        mem_mb=growing(2000),
        runtime=growing(20),
    params:
        code=code_hash("select_objects"),
        settings=PLAN.object_set_settings("count", "side"),
    shell:
        "step select_objects --log {log:q} --settings {params.settings:q}"
        " --sources {input.sources:q} --out {output:q}"


rule inpaint_backgrounds:
    input:
        selected=rules.select_objects.output,
        weights=PLAN.model_files(rules.fetch_weights.output, "inpainting"),
    output:
        directory(RESULTS / "styling/{dataset}/{shard}/backgrounds"),
    log:
        RESULTS / "logs/inpaint_backgrounds/{dataset}/{shard}.log",
    conda:
        conda_env("models")
    threads: 8
    resources:
        mem_mb=growing(12000),
        runtime=growing(120),
        gpu=CONFIG["gpus_per_job"],
    params:
        code=code_hash("inpaint_backgrounds"),
        settings=settings(shard=PLAN.shard, seed=CONFIG["seed"]),
    shell:
        "device_step inpaint_backgrounds --log {log:q} --settings {params.settings:q}"
        " --selected {input.selected:q} --weights {input.weights:q} --out {output:q}"


rule alter_shapes:
    input:
        selected=rules.select_objects.output,
    output:
        directory(RESULTS / "styling/{dataset}/{shard}/warped"),
    log:
        RESULTS / "logs/alter_shapes/{dataset}/{shard}.log",
    conda:
        conda_env("data")
    threads: 1
    resources:
        mem_mb=growing(1000),
        runtime=growing(20),
    params:
        code=code_hash("alter_shapes"),
        settings=settings(shard=PLAN.shard, seed=CONFIG["seed"]),
    shell:
        "step alter_shapes --log {log:q} --settings {params.settings:q}"
        " --selected {input.selected:q} --out {output:q}"


rule compose_images:
    input:
        selected=rules.select_objects.output,
        backgrounds=rules.inpaint_backgrounds.output,
        warped=rules.alter_shapes.output,
        textures=PLAN.parent_shards(OBJECT_SET, "textures"),
    output:
        directory(RESULTS / "styling/{dataset}/{shard}/composites"),
    log:
        RESULTS / "logs/compose_images/{dataset}/{shard}.log",
    conda:
        conda_env("data")
    threads: 1
    resources:
        mem_mb=growing(1000),
        runtime=growing(20),
    params:
        code=code_hash("compose_images"),
        settings=settings(shard=PLAN.shard, seed=CONFIG["seed"]),
    shell:
        "step compose_images --log {log:q} --settings {params.settings:q}"
        " --selected {input.selected:q} --backgrounds {input.backgrounds:q}"
        " --warped {input.warped:q} --textures {input.textures:q} --out {output:q}"


rule transfer_style:
    input:
        composites=rules.compose_images.output,
        weights=PLAN.model_files(rules.fetch_weights.output, "style_network"),
    output:
        object_set=directory(OBJECT_SET),
        transfers=RESULTS / "styling/{dataset}/{shard}/transfers.parquet",
    log:
        RESULTS / "logs/transfer_style/{dataset}/{shard}.log",
    wildcard_constraints:
        dataset=one_of(PLAN.of_kind("styled_objects")),
    conda:
        conda_env("models")
    threads: 8
    resources:
        mem_mb=growing(12000),
        runtime=growing(240),
        gpu=CONFIG["gpus_per_job"],
    params:
        code=code_hash("transfer_style"),
        settings=settings(
            shard=PLAN.shard,
            dataset=PLAN.keys_of_dataset("evaluations", "intensities", "style_scale"),
        ),
    shell:
        "device_step transfer_style --log {log:q} --settings {params.settings:q}"
        " --composites {input.composites:q} --weights {input.weights:q}"
        " --out {output.object_set:q} --transfers {output.transfers:q}"
