TARGETS = Targets(
    PLAN,
    outputs={
        "object_sets": OBJECT_SET,
        "shapes": rules.measure_shapes.output,
        "textures": rules.measure_textures.output,
        "scores": rules.score_boxes.output,
        "votes": rules.vote_masks.output,
        "controls": rules.score_controls.output,
        "finetuning": rules.evaluate_finetuning.output,
        "stages": rules.evaluate_stages.output,
        "gaps": rules.score_gaps.output,
        "composites": rules.compose_images.output,
        "transfers": rules.transfer_style.output.transfers,
        "trials": TRIALS,
        "clicks": rules.score_clicks.output,
        "budgets": rules.score_budgets.output,
        "searches": rules.search_points.output.search,
        "quirks": rules.measure_quirks.output,
        "tuned": rules.finetune_prompt_encoder.output.out,
        "people": rules.score_crowd_clicks.output,
        "refined": rules.score_click_benchmark.output,
        "features": rules.compute_prompt_features.output,
    },
)
BOOTSTRAP = {"resamples": CONFIG["resamples"], "seed": SEED}
ARTIFACT = {
    "target": lambda wildcards: wildcards.target,
    "settings": lambda wildcards: TARGETS.settings(wildcards.target),
    "covers": lambda wildcards: repr(ARTIFACTS[wildcards.target]),
}


rule build_table:
    """Write a table as CSV, Markdown and LaTeX."""
    input:
        unpack(lambda wildcards: TARGETS.inputs(wildcards.target)),
        published=lambda wildcards: published_file(wildcards.target) or [],
    output:
        in_report("tables/{target}.md", "Tables"),
        RESULTS / "tables/{target}.tex",
        out=RESULTS / "tables/{target}.csv",
    log:
        RESULTS / "logs/build_table/{target}.log",
    wildcard_constraints:
        target=one_of(TARGETS.of_kind(Table)),
    conda:
        conda_env("data")
    threads: 1
    resources:
        mem_mb=growing(4000),
        runtime=growing(180),
    params:
        call=call("pipeline.steps.artifacts:build_table", **ARTIFACT, bootstrap=BOOTSTRAP),
        files=named_files,
        about=lambda wildcards: ARTIFACTS[wildcards.target].about,
    shell:
        STEP


rule draw_plot:
    """Draw a plot, and write the table of its numbers."""
    input:
        unpack(lambda wildcards: TARGETS.inputs(wildcards.target)),
    output:
        RESULTS / "figures/{target}.pdf",
        out=in_report("figures/{target}.png", "Figures"),
        numbers=RESULTS / "tables/{target}.csv",
    log:
        RESULTS / "logs/draw_plot/{target}.log",
    wildcard_constraints:
        target=one_of(TARGETS.of_kind(Plot)),
    conda:
        conda_env("data")
    threads: 1
    resources:
        mem_mb=growing(4000),
        runtime=growing(60),
    params:
        call=call("pipeline.steps.artifacts:draw_plot", **ARTIFACT, bootstrap=BOOTSTRAP),
        files=named_files,
        about=lambda wildcards: ARTIFACTS[wildcards.target].about,
    shell:
        STEP


use rule draw_plot as draw_chart with:
    output:
        RESULTS / "figures/{target}.pdf",
        in_report("tables/{target}.md", "Tables"),
        RESULTS / "tables/{target}.tex",
        out=in_report("figures/{target}.png", "Figures"),
        numbers=RESULTS / "tables/{target}.csv",
    wildcard_constraints:
        target=one_of(TARGETS.of_kind(Chart)),


rule draw_gallery:
    """Draw a figure of example images."""
    input:
        unpack(lambda wildcards: TARGETS.inputs(wildcards.target)),
    output:
        RESULTS / "figures/{target}.pdf",
        out=in_report("figures/{target}.png", "Figures"),
    log:
        RESULTS / "logs/draw_gallery/{target}.log",
    wildcard_constraints:
        target=one_of(TARGETS.of_kind(Gallery)),
    conda:
        conda_env("data")
    threads: 1
    resources:
        mem_mb=growing(4000),
        runtime=growing(10),
    params:
        call=call("pipeline.steps.artifacts:draw_gallery", **ARTIFACT),
        files=named_files,
        about=lambda wildcards: ARTIFACTS[wildcards.target].about,
    shell:
        STEP


rule scorecard:
    """Set each headline claim of both papers beside this run's result."""
    input:
        TARGETS.tidy_files(TARGETS.with_claims),
        sorted(PUBLISHED.glob("*_table*.csv")),
        tables=expand(RESULTS / "tables/{target}.csv", target=TARGETS.with_claims),
    output:
        report(RESULTS / "tables/scorecard.md", "../report/scorecard.rst", category="Scorecard"),
        RESULTS / "tables/scorecard.tex",
        out=RESULTS / "tables/scorecard.csv",
    log:
        RESULTS / "logs/scorecard.log",
    conda:
        conda_env("data")
    threads: 1
    resources:
        mem_mb=growing(4000),
        runtime=growing(60),
    params:
        call=call(
            "pipeline.steps.artifacts:score_claims",
            results={
                name: TARGETS.settings(name) | TARGETS.claim_inputs(name)
                for name in TARGETS.with_claims
            },
            bootstrap=BOOTSTRAP,
            covers=lambda wildcards: repr(
                [ARTIFACTS[name].claims for name in TARGETS.with_claims]
            ),
        ),
        files=named_files,
    shell:
        STEP


for target, artifact in ARTIFACTS.items():

    rule:
        name:
            target
        input:
            lambda wildcards, target=target: exit_on_input_error(TARGETS.files, target),

    workflow.get_rule(target).docstring = artifact.about


rule limits:
    """Every table and figure of the Limits paper that the config allows."""
    input:
        TARGETS.files(*TARGETS.of_paper("limits")),


rule prompting:
    """Every table and figure of the Prompting paper."""
    input:
        # With none to build, asking for the first gives the message that says why.
        lambda wildcards: exit_on_input_error(
            TARGETS.files, *TARGETS.of_paper("prompting") or ["prompting_table1"]
        ),
