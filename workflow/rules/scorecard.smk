rule scorecard:
    """Set each headline claim of both papers beside this run's result."""
    input:
        TARGETS.tidy_files(TARGETS.with_claims),
        sorted(PUBLISHED.glob("*_table*.csv")),
        tables=expand(RESULTS / "tables/{target}.csv", target=TARGETS.with_claims),
    output:
        report(RESULTS / "tables/scorecard.html", "../report/scorecard.rst", category="Scorecard"),
        RESULTS / "tables/scorecard.md",
        RESULTS / "tables/scorecard.tex",
        directory(RESULTS / "tables/scorecard"),
        out=RESULTS / "tables/scorecard.csv",
    log:
        RESULTS / "logs/scorecard.log",
    conda:
        conda_env("data")
    resources:
        **PLAN.asks(mem_mb=4000, minutes=60),
    params:
        **step(
            "papers.steps:score_claims",
            covers=repr([ARTIFACTS[name] for name in TARGETS.with_claims]),
            results={x: TARGETS.scope(x) | TARGETS.claim_inputs(x) for x in TARGETS.with_claims},
            names=CONFIG["names"],
            bootstrap=BOOTSTRAP,
        ),
    message:
        "Building the scorecard"
    shell:
        COMMAND
