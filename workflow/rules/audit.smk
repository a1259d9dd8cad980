# `samscope audit` writes the config for these, with one data set in one shard.
if AUDIT:
    AUDITED = {"dataset": next(iter(PLAN.datasets)), "shard": 0}

    rule audit_prompts:
        """Score every object of an audit, with one model under each prompt."""
        input:
            object_set=expand(OBJECT_SET, **AUDITED),
            embedded=expand(rules.embed_images.output, **AUDITED, allow_missing=True),
            weights=rules.fetch_weights.output,
            saliency=branch(
                any(METHODS[name].needs_saliency for name in AUDIT["prompts"]),
                then=expand(rules.fetch_weights.output, model=AUDIT["saliency_network"]),
                otherwise=[],
            ),
        output:
            out=RESULTS / "audit/scores/{model}.parquet",
        log:
            RESULTS / "logs/audit_prompts/{model}.log",
        conda:
            conda_env("models")
        threads: 8
        resources:
            mem_mb=growing(6000),
            runtime=growing(240),
            gpu=CONFIG["gpus_per_job"],
        params:
            call=call(
                "audit.scored_rows:audit_prompts",
                prompts=AUDIT["prompts"],
                points=AUDIT["points"],
                store=STORE / "scores",
                seed=SEED,
            ),
            files=named_files,
        shell:
            DEVICE_STEP

    rule audit:
        """Write an audit's tables and its report."""
        input:
            PACKAGE / "audit/gallery.js",
            PACKAGE / "audit/reference.csv",
            PACKAGE / "render/page.css",
            object_set=expand(OBJECT_SET, **AUDITED),
            shapes=expand(rules.measure_shapes.output, **AUDITED),
            textures=expand(rules.measure_textures.output, **AUDITED),
            scores=expand(rules.audit_prompts.output, model=AUDIT["models"]),
            embedded=expand(rules.embed_images.output, **AUDITED, model=AUDIT["models"]),
            template=PACKAGE / "audit/report.html.jinja",
        output:
            multiext(f"{RESULTS}/audit/", "objects.csv", "scores.csv", "skipped.csv"),
            multiext(f"{RESULTS}/audit/", "answer.json", "written.json"),
            out=RESULTS / "audit/report.html",
        log:
            RESULTS / "logs/audit.log",
        conda:
            conda_env("data")
        threads: 1
        resources:
            mem_mb=growing(4000),
            runtime=growing(30),
        params:
            call=call("audit.outputs:report_audit", audit=AUDIT, **BOOTSTRAP),
            files=named_files,
        shell:
            STEP
