CAST = lambda wildcards: LIMITS.cast(wildcards.name)


rule tabulate_limits:
    input:
        unpack(lambda wildcards: LIMITS.inputs(wildcards.name, rules)),
        published=LIMITS.published,
    output:
        **table_files("limits"),
    log:
        RESULTS / "logs/tabulate_limits/{name}.log",
    wildcard_constraints:
        name=one_of(LIMITS.names("table")),
    conda:
        conda_env("data")
    threads: 1
    resources:
        mem_mb=growing(4000),
        runtime=growing(180),
    params:
        code=code_hash("tabulate_limits"),
        settings=settings(
            name=lambda wildcards: wildcards.name,
            cast=CAST,
            resamples=CONFIG["resamples"],
            seed=CONFIG["seed"],
        ),
    shell:
        "step tabulate_limits --log {log:q} --settings {params.settings:q}"
        " --shapes {input.shapes:q} --textures {input.textures:q} --scores {input.scores:q}"
        " --votes {input.votes:q} --published {input.published:q} --out {output.csv:q}"


rule plot_limits:
    input:
        unpack(lambda wildcards: LIMITS.inputs(wildcards.name, rules)),
    output:
        **figure_files("limits"),
        numbers=RESULTS / "tables/limits_{name}.csv",
    log:
        RESULTS / "logs/plot_limits/{name}.log",
    wildcard_constraints:
        name=one_of(LIMITS.names("plot")),
    conda:
        conda_env("data")
    threads: 1
    resources:
        mem_mb=growing(4000),
        runtime=growing(10),
    params:
        code=code_hash("plot_limits"),
        settings=settings(name=lambda wildcards: wildcards.name, cast=CAST),
    shell:
        "step plot_limits --log {log:q} --settings {params.settings:q}"
        " --shapes {input.shapes:q} --textures {input.textures:q} --scores {input.scores:q}"
        " --votes {input.votes:q} --figure {output.png:q} --numbers {output.numbers:q}"


rule draw_limits:
    input:
        unpack(lambda wildcards: LIMITS.inputs(wildcards.name, rules)),
        object_sets=LIMITS.shards_of(OBJECT_SET),
    output:
        **figure_files("limits"),
    log:
        RESULTS / "logs/draw_limits/{name}.log",
    wildcard_constraints:
        name=one_of(LIMITS.names("gallery")),
    conda:
        conda_env("data")
    threads: 1
    resources:
        mem_mb=growing(4000),
        runtime=growing(10),
    params:
        code=code_hash("draw_limits"),
        settings=settings(name=lambda wildcards: wildcards.name, cast=CAST),
    shell:
        "step draw_limits --log {log:q} --settings {params.settings:q}"
        " --object-sets {input.object_sets:q} --shapes {input.shapes:q}"
        " --textures {input.textures:q} --scores {input.scores:q} --votes {input.votes:q}"
        " --figure {output.png:q}"


rule plot_intensity:
    input:
        unpack(lambda wildcards: LIMITS.inputs(wildcards.name, rules)),
        transfers=lambda wildcards: LIMITS.transfers(wildcards.name, rules),
    output:
        **figure_files("limits"),
        numbers=RESULTS / "tables/limits_{name}.csv",
    log:
        RESULTS / "logs/plot_intensity/{name}.log",
    wildcard_constraints:
        name=one_of(LIMITS.names("plot", styled=True)),
    conda:
        conda_env("data")
    threads: 1
    resources:
        mem_mb=growing(4000),
        runtime=growing(20),
    params:
        code=code_hash("plot_intensity"),
        settings=settings(cast=CAST, resamples=CONFIG["resamples"], seed=CONFIG["seed"]),
    shell:
        "step plot_intensity --log {log:q} --settings {params.settings:q}"
        " --shapes {input.shapes:q} --textures {input.textures:q} --scores {input.scores:q}"
        " --transfers {input.transfers:q} --figure {output.png:q} --numbers {output.numbers:q}"


rule draw_styling:
    input:
        composites=LIMITS.shards_of(rules.compose_images.output),
        styled=LIMITS.shards_of(OBJECT_SET),
    output:
        **figure_files("limits"),
    log:
        RESULTS / "logs/draw_styling/{name}.log",
    wildcard_constraints:
        name=one_of(LIMITS.names("gallery", styled=True)),
    conda:
        conda_env("data")
    threads: 1
    resources:
        mem_mb=growing(2000),
        runtime=growing(10),
    params:
        code=code_hash("draw_styling"),
        settings=settings(name=lambda wildcards: wildcards.name),
    shell:
        "step draw_styling --log {log:q} --settings {params.settings:q}"
        " --composites {input.composites:q} --styled {input.styled:q} --figure {output.png:q}"


for artifact in ARTIFACTS:

    rule:
        name:
            f"limits_{artifact}"
        input:
            lambda wildcards, name=artifact: LIMITS.files(name),


rule limits:
    input:
        [LIMITS.files(name) for name in LIMITS.available()],
