REPORT = ReportPlan(PLAN, TARGETS, workflow)


rule report:
    """Show this run's tables and figures on one page. If it has none yet, build them all."""
    input:
        files=lambda wildcards: outputs_of(exit_on_input_error(REPORT.targets)),
    output:
        out=RESULTS / "report.html",
    log:
        RESULTS / "logs/report.log",
    localrule: True
    conda:
        conda_env("data")
    params:
        **step(
            "pipeline.report:write_report",
            covers=REPORT.design(),
            run=lambda wildcards: REPORT.describe_run(),
            names=CONFIG["names"],
        ),
    message:
        "Writing the report"
    shell:
        COMMAND
