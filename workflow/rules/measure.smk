rule measure_shapes:
    input:
        object_set=OBJECT_SET,
    output:
        RESULTS / "objects/{dataset}/{shard}.shapes.parquet",
    log:
        RESULTS / "logs/measure_shapes/{dataset}/{shard}.log",
    conda:
        conda_env("data")
    threads: 1
    resources:
        mem_mb=growing(2000),
        runtime=growing(60),
    params:
        code=code_hash("measure_shapes"),
        settings=settings(**CONFIG["tree_likeness"]),
    shell:
        "step measure_shapes --log {log:q} --settings {params.settings:q}"
        " --object-set {input.object_set:q} --out {output:q}"


rule measure_textures:
    input:
        object_set=OBJECT_SET,
        weights=lambda wildcards: expand(
            rules.fetch_weights.output, model=(AUDIT or CONFIG["limits"])["texture_network"]
        ),
    output:
        RESULTS / "objects/{dataset}/{shard}.textures.parquet",
    log:
        RESULTS / "logs/measure_textures/{dataset}/{shard}.log",
    conda:
        conda_env("models")
    threads: 1
    resources:
        mem_mb=growing(3000),
        runtime=growing(180),
    params:
        code=code_hash("measure_textures"),
        settings=settings(
            **CONFIG["separability"],
            # No table compares classifiers on the many styled images, or in an audit.
            sweep=lambda wildcards: not AUDIT
            and wildcards.dataset not in PLAN.of_kind("styled_objects"),
            seed=CONFIG["seed"],
        ),
    shell:
        "step measure_textures --log {log:q} --settings {params.settings:q}"
        " --object-set {input.object_set:q} --weights {input.weights:q} --out {output:q}"
