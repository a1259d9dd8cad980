# The Prompting paper's tables and figures. Each rule names the functions that compute it, as
# "file:function" in workflow/samscope/papers/prompting/analysis/.


use rule limits_table1 as prompting_table1 with:
    input:
        *reads("prompting_table1", trials=TRIALS),
    pathvars:
        target="prompting_table1",
    params:
        **computes("prompting_table1", "comparisons:same_strategy"),


use rule limits_table1 as prompting_table2 with:
    input:
        *reads("prompting_table2", trials=TRIALS),
    pathvars:
        target="prompting_table2",
    params:
        **computes("prompting_table2", "comparisons:swapped_points", automated="inclusion"),


use rule limits_table1 as prompting_table3 with:
    input:
        *reads("prompting_table3", trials=TRIALS),
    pathvars:
        target="prompting_table3",
    params:
        **computes("prompting_table3", "comparisons:swapped_points", automated="exclusion"),


use rule limits_table1 as prompting_table4 with:
    input:
        *reads("prompting_table4", trials=TRIALS, tuned=rules.finetune_prompt_encoder.output.out),
    pathvars:
        target="prompting_table4",
    params:
        **computes("prompting_table4", "comparisons:after_finetuning"),


use rule limits_figure1 as prompting_figure2 with:
    input:
        *reads("prompting_figure2", trials=TRIALS, object_sets=OBJECT_SET),
    pathvars:
        target="prompting_figure2",
    params:
        **computes("prompting_figure2", draw="galleries:draw_sources"),


use rule limits_figure4 as prompting_figure4 with:
    input:
        *reads("prompting_figure4", features=rules.compute_prompt_features.output),
    pathvars:
        target="prompting_figure4",
    params:
        **computes("prompting_figure4", "regressions:fit_regressions", draw="regressions:draw_fits"),


use rule limits_figure1 as prompting_figure5 with:
    input:
        *reads("prompting_figure5", trials=TRIALS, object_sets=OBJECT_SET),
    pathvars:
        target="prompting_figure5",
    params:
        **computes("prompting_figure5", draw="galleries:draw_contrasting_prompts"),


use rule limits_branching as prompting_agreement with:
    input:
        *reads("prompting_agreement", trials=TRIALS, searches=rules.search_points.output.search),
    pathvars:
        target="prompting_agreement",
    params:
        **computes("prompting_agreement", "published:agreement", draw="published:draw_agreement"),


use rule limits_table1 as prompting_gap with:
    input:
        *reads(
            "prompting_gap",
            trials=TRIALS,
            searches=rules.search_points.output.search,
            quirks=rules.measure_quirks.output,
            tries=rules.score_tries.output,
        ),
    pathvars:
        target="prompting_gap",
    params:
        **computes("prompting_gap", "published:gap_to_people"),


use rule limits_table1 as prompting_gain with:
    input:
        *reads("prompting_gain", trials=TRIALS, tuned=rules.finetune_prompt_encoder.output.out),
    pathvars:
        target="prompting_gain",
    params:
        **computes("prompting_gain", "published:split_gain"),


use rule limits_table1 as prompting_mask_choice with:
    input:
        *reads("prompting_mask_choice", trials=TRIALS),
    pathvars:
        target="prompting_mask_choice",
    params:
        **computes("prompting_mask_choice", "comparisons:by_mask"),


use rule limits_branching as prompting_budgets with:
    input:
        *reads(
            "prompting_budgets",
            budgets=rules.score_budgets.output,
            clicks=rules.score_clicks.output,
        ),
    pathvars:
        target="prompting_budgets",
    params:
        **computes("prompting_budgets", "budgets:compare_on_budgets", draw="budgets:draw_budgets"),


use rule limits_table1 as prompting_people with:
    input:
        *reads("prompting_people", people=rules.score_crowd_clicks.output),
    pathvars:
        target="prompting_people",
    params:
        **computes("prompting_people", "clicks:compare_with_crowd"),


use rule limits_table1 as prompting_clicks with:
    input:
        *reads("prompting_clicks", refined=rules.score_click_benchmark.output),
    pathvars:
        target="prompting_clicks",
    params:
        **computes("prompting_clicks", "clicks:count_clicks"),


use rule limits_table1 as prompting_counts with:
    input:
        *reads("prompting_counts", trials=TRIALS, searches=rules.search_points.output.search),
    pathvars:
        target="prompting_counts",
    params:
        **computes("prompting_counts", "comparisons:point_counts"),


use rule limits_table1 as prompting_corrections with:
    input:
        *reads("prompting_corrections", quirks=rules.measure_quirks.output),
    pathvars:
        target="prompting_corrections",
    params:
        **computes("prompting_corrections", "comparisons:corrections"),
