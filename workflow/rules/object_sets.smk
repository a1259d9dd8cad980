# Each kind of data set has one rule that writes it. No later rule knows which.
OBJECT_SET = RESULTS / "object_sets/{dataset}/{shard}"


rule import_dataset:
    input:
        source=PLAN.source_file(rules.fetch_source.output),
    output:
        directory(OBJECT_SET),
    log:
        RESULTS / "logs/import_dataset/{dataset}/{shard}.log",
    wildcard_constraints:
        dataset=one_of(PLAN.raw_datasets),
    conda:
        conda_env("data")
    threads: 1
    resources:
        mem_mb=growing(6000),
        runtime=growing(120),
    params:
        code=code_hash("import_dataset"),
        settings=PLAN.object_set_settings(),
    shell:
        "step import_dataset --log {log:q} --settings {params.settings:q}"
        " --source {input.source:q} --out {output:q}"


rule generate_demo:
    output:
        directory(OBJECT_SET),
    log:
        RESULTS / "logs/generate_demo/{dataset}/{shard}.log",
    wildcard_constraints:
        dataset=one_of(PLAN.demo_datasets),
    conda:
        conda_env("data")
    threads: 1
    resources:
        mem_mb=growing(1000),
        runtime=growing(10),
    params:
        code=code_hash("generate_demo"),
        settings=PLAN.object_set_settings(),
    shell:
        "step generate_demo --log {log:q} --settings {params.settings:q} --out {output:q}"


rule compose_trees:
    input:
        masks=PLAN.parent_shards(OBJECT_SET, "masks"),
        textures=PLAN.parent_shards(OBJECT_SET, "textures"),
    output:
        directory(OBJECT_SET),
    log:
        RESULTS / "logs/compose_trees/{dataset}/{shard}.log",
    wildcard_constraints:
        dataset=one_of(PLAN.of_kind("synthetic_trees")),
    conda:
        conda_env("data")
    threads: 1
    resources:
        mem_mb=growing(2000),
        runtime=growing(30),
    params:
        code=code_hash("compose_trees"),
        settings=PLAN.object_set_settings(),
    shell:
        "step compose_trees --log {log:q} --settings {params.settings:q}"
        " --masks {input.masks:q} --textures {input.textures:q} --out {output:q}"


rule list_skipped:
    input:
        object_sets=lambda wildcards: PLAN.shard_files(OBJECT_SET, [wildcards.dataset]),
    output:
        RESULTS / "skipped/{dataset}.csv",
    log:
        RESULTS / "logs/list_skipped/{dataset}.log",
    localrule: True
    conda:
        conda_env("data")
    threads: 1
    resources:
        mem_mb=growing(1000),
        runtime=growing(10),
    params:
        code=code_hash("list_skipped"),
    shell:
        "step list_skipped --log {log:q} --object-sets {input.object_sets:q} --out {output:q}"
