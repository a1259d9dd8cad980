# Each seed after the first has its own copy of the rules that make tidy tables, such as
# `seed1_score_boxes`, which writes below seeds/1/. A table's one rule reads every seed's files.
for seed in PLAN.later_seeds if not PLAN.bundles else ():
    prefix = f"seed{seed}_"

    module:
        name: prefix
        snakefile:
            "experiments.smk"
        config:
            config | {"_repeat": seed}

    use rule * from prefix as prefix*
