rule bundle:
    input:
        lambda wildcards: LIMITS.tidy_files(rules) + PROMPTING.tidy_files(rules),
    output:
        RESULTS / "bundle.zip",
    log:
        RESULTS / "logs/pack_bundle.log",
    localrule: True
    conda:
        conda_env("data")
    threads: 1
    resources:
        mem_mb=growing(1000),
        runtime=growing(20),
    params:
        code=code_hash("pack_bundle"),
        settings=settings(config=PLAN.portable_config),
    shell:
        "step pack_bundle --log {log:q} --settings {params.settings:q}"
        " --files {input:q} --out {output:q}"


if PLAN.bundled:

    # A rule with no wildcards is preferred, so nothing that it writes is computed.
    rule unpack_bundle:
        input:
            Path(CONFIG["bundle"]).expanduser(),
        output:
            [RESULTS / name for name in PLAN.bundled],
        log:
            RESULTS / "logs/unpack_bundle.log",
        localrule: True
        conda:
            conda_env("data")
        threads: 1
        resources:
            mem_mb=growing(1000),
            runtime=growing(20),
        params:
            code=code_hash("unpack_bundle"),
            files=fingerprint(Path(CONFIG["bundle"]).expanduser()),
            settings=settings(results=RESULTS),
        shell:
            "step unpack_bundle --log {log:q} --settings {params.settings:q} --bundle {input:q}"
