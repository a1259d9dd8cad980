# `samscope audit` writes the config for these, with one data set in one shard.

if AUDIT:
    AUDITED = {"dataset": next(iter(PLAN.datasets)), "shard": 0}

    rule audit_prompt:
        input:
            object_set=expand(OBJECT_SET, **AUDITED),
            embedded=expand(rules.embed_images.output, **AUDITED, allow_missing=True),
            weights=rules.fetch_weights.output,
            salience=branch(
                lambda wildcards: wildcards.prompt == "saliency",
                then=expand(rules.fetch_weights.output, model=AUDIT["saliency_network"]),
                otherwise=[],
            ),
        output:
            RESULTS / "audit/scores/{model}/{prompt}.parquet",
        log:
            RESULTS / "logs/audit_prompt/{model}/{prompt}.log",
        conda:
            conda_env("models")
        threads: 8
        resources:
            mem_mb=growing(6000),
            runtime=growing(240),
            gpu=CONFIG["gpus_per_job"],
        params:
            settings=settings(
                prompt=lambda wildcards: wildcards.prompt,
                points=AUDIT["points"],
                seed=CONFIG["seed"],
                code=code_hash("audit_prompt"),
            ),
        shell:
            "device_step audit_prompt --log {log:q} --settings {params.settings:q}"
            " --object-set {input.object_set:q} --embedded {input.embedded:q}"
            " --weights {input.weights:q} --salience {input.salience:q} --out {output:q}"

    rule audit:
        input:
            object_set=expand(OBJECT_SET, **AUDITED),
            shapes=expand(rules.measure_shapes.output, **AUDITED),
            textures=expand(rules.measure_textures.output, **AUDITED),
            scores=expand(rules.audit_prompt.output, model=AUDIT["models"], prompt=AUDIT["prompts"]),
            embedded=expand(rules.embed_images.output, **AUDITED, model=AUDIT["models"]),
            template=PACKAGE / "audit/report.html.jinja",
        output:
            multiext(f"{RESULTS}/audit/", "objects.csv", "scores.csv", "skipped.csv", "answer.json"),
            page=RESULTS / "audit/report.html",
        log:
            RESULTS / "logs/report_audit.log",
        conda:
            conda_env("data")
        threads: 1
        resources:
            mem_mb=growing(4000),
            runtime=growing(30),
        params:
            code=code_hash("report_audit"),
            settings=settings(audit=AUDIT, resamples=CONFIG["resamples"], seed=CONFIG["seed"]),
        shell:
            "step report_audit --log {log:q} --settings {params.settings:q}"
            " --object-set {input.object_set:q} --shapes {input.shapes:q}"
            " --textures {input.textures:q} --scores {input.scores:q}"
            " --embedded {input.embedded:q} --template {input.template:q} --out {output.page:q}"
