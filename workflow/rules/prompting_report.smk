rule tabulate_prompting:
    input:
        unpack(lambda wildcards: PROMPTING.table_inputs(wildcards, rules)),
    output:
        **table_files("prompting"),
    log:
        RESULTS / "logs/tabulate_prompting/{name}.log",
    wildcard_constraints:
        name=one_of(PROMPTING.names("table")),
    conda:
        conda_env("data")
    threads: 1
    resources:
        mem_mb=growing(4000),
        runtime=growing(30),
    params:
        code=code_hash("tabulate_prompting"),
        settings=settings(
            name=lambda wildcards: wildcards.name,
            references=PROMPTING.references_of,
            resamples=CONFIG["resamples"],
            seed=CONFIG["seed"],
        ),
    shell:
        "step tabulate_prompting --log {log:q} --settings {params.settings:q}"
        " --trials {input.trials:q} --tuned {input.tuned:q} --searches {input.searches:q}"
        " --quirks {input.quirks:q} --published {input.published:q} --out {output.csv:q}"


rule decode_performance:
    input:
        features=PROMPTING.per_dataset(rules.describe_prompts.output),
    output:
        **figure_files("prompting"),
        numbers=RESULTS / "tables/prompting_{name}.csv",
    log:
        RESULTS / "logs/decode_performance/{name}.log",
    wildcard_constraints:
        name=one_of(PROMPTING.names("plot")),
    conda:
        conda_env("data")
    threads: 1
    resources:
        mem_mb=growing(4000),
        runtime=growing(60),
    params:
        code=code_hash("decode_performance"),
        settings=settings(resamples=CONFIG["resamples"], seed=CONFIG["seed"]),
    shell:
        "step decode_performance --log {log:q} --settings {params.settings:q}"
        " --features {input.features:q} --figure {output.png:q} --numbers {output.numbers:q}"


rule draw_prompting:
    input:
        object_sets=PROMPTING.shards(OBJECT_SET),
        trials=TRIALS,
    output:
        **figure_files("prompting"),
    log:
        RESULTS / "logs/draw_prompting/{name}.log",
    wildcard_constraints:
        name=one_of(PROMPTING.names("gallery")),
    conda:
        conda_env("data")
    threads: 1
    resources:
        mem_mb=growing(2000),
        runtime=growing(10),
    params:
        code=code_hash("draw_prompting"),
        settings=settings(name=lambda wildcards: wildcards.name, references=PROMPTING.references_of),
    shell:
        "step draw_prompting --log {log:q} --settings {params.settings:q}"
        " --object-sets {input.object_sets:q} --trials {input.trials:q} --figure {output.png:q}"


for artifact in FORMS:

    rule:
        name:
            f"prompting_{artifact}"
        input:
            lambda wildcards, name=artifact: PROMPTING.files(name),


rule prompting:
    input:
        lambda wildcards: [
            file for name in PROMPTING.available() or FORMS for file in PROMPTING.files(name)
        ],
