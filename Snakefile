include: "workflow/Snakefile"


rule default:
    """The same as `all`."""
    default_target: True
    input:
        rules.all.input,
