rule bundle:
    """Put the tidy tables, the fine-tuned weights and the config in one file."""
    input:
        files=lambda wildcards: TARGETS.for_bundle(
            expand(rules.finetune_prompt_encoder.output, source=PROMPTING.sources)
        ),
    output:
        out=RESULTS / "bundle.zip",
    log:
        RESULTS / "logs/bundle.log",
    localrule: True
    conda:
        conda_env("data")
    params:
        **step("pipeline.bundle:pack_bundle", config=PLAN.portable_config),
    message:
        "Packing the bundle"
    shell:
        COMMAND


rule keep:
    """Add the numbers behind each finished table to the bundle that `keep_in` names."""
    input:
        files=lambda wildcards: exit_on_input_error(TARGETS.finished),
    log:
        RESULTS / "logs/keep.log",
    localrule: True
    conda:
        conda_env("data")
    params:
        # The bundle is no output, since Snakemake would delete it with its earlier parts.
        **step(
            "pipeline.bundle:update_bundle",
            bundle=CONFIG.get("keep_in"),
            drop=CONFIG.get("drop", []),
            results=RESULTS,
            config=PLAN.portable_config,
            given={name: list(keys) for name, keys in config.get("datasets", {}).items()},
        ),
    message:
        "Keeping the finished numbers"
    shell:
        COMMAND


for position, (path, names) in enumerate(PLAN.bundles.items(), start=1):

    # Snakemake prefers a rule with no wildcards, so nothing that this one writes is computed.
    rule:
        """Lay a bundle's tables where the rules that made them would have."""
        name:
            f"unpack_bundle_{position}" if position > 1 else "unpack_bundle"
        input:
            bundle=path,
        output:
            [RESULTS / name for name in names],
        log:
            RESULTS / f"logs/unpack_bundle/{position}.log",
        localrule: True
        conda:
            conda_env("data")
        params:
            **step("pipeline.bundle:unpack_bundle", results=RESULTS),
            state=fingerprint(path),
        message:
            "Unpacking the bundle"
        shell:
            COMMAND
