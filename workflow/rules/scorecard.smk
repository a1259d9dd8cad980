SCORECARD = ScorecardPlan(PLAN, LIMITS, PROMPTING)


rule scorecard:
    input:
        tidy=SCORECARD.tidy_files(rules),
        transfers=SCORECARD.transfers(rules),
        prompting=SCORECARD.prompting_tables,
        published=SCORECARD.published,
    output:
        csv=RESULTS / "tables/scorecard.csv",
        md=report(RESULTS / "tables/scorecard.md", "../report/scorecard.rst", category="Scorecard"),
        tex=RESULTS / "tables/scorecard.tex",
    log:
        RESULTS / "logs/score_claims.log",
    conda:
        conda_env("data")
    threads: 1
    resources:
        mem_mb=growing(4000),
        runtime=growing(60),
    params:
        code=code_hash("score_claims"),
        settings=settings(
            limits=SCORECARD.limits_results(rules),
            resamples=CONFIG["resamples"],
            seed=CONFIG["seed"],
        ),
    shell:
        "step score_claims --log {log:q} --settings {params.settings:q}"
        " --transfers {input.transfers:q} --prompting {input.prompting:q}"
        " --published {input.published:q} --out {output.csv:q}"
