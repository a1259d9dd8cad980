# The Limits paper's tables and figures. Each rule names the functions that compute it, as
# "file:function" in workflow/samscope/papers/limits/analysis/.
TARGETS = Targets(PLAN, controls=rules.score_controls.output)
BOOTSTRAP = {"resamples": CONFIG["resamples"], "seed": SEED}
SHAPES = {"shapes": rules.measure_shapes.output}
SCORED = SHAPES | {"scores": rules.score_boxes.output}
VOTED = SHAPES | {"votes": rules.vote_masks.output}
TEXTURED = SCORED | {"textures": rules.measure_textures.output}
CONTROLLED = TEXTURED | {"controls": rules.score_controls.output}
STYLING = SHAPES | {"object_sets": OBJECT_SET, "composites": rules.compose_images.output}

TABLE_FILES = [
    in_report("tables/<target>.html", "Tables"),
    RESULTS / "tables/<target>.md",
    RESULTS / "tables/<target>.tex",
    directory(RESULTS / "tables/<target>"),  # The bare tabular, and our further panels.
]
FIGURE_FILES = [RESULTS / f"figures/<target>.{kind}" for kind in ("pdf", "tex", "txt")]


rule limits_table1:
    input:
        *reads("limits_table1", **VOTED),
    output:
        *TABLE_FILES,
        out=RESULTS / "tables/<target>.csv",
    log:
        RESULTS / "logs/<target>.log",
    pathvars:
        target="limits_table1",
    conda:
        conda_env("data")
    resources:
        **PLAN.asks(mem_mb=4000, minutes=180),
    params:
        **computes("limits_table1", "correlations:correlations", metrics="tree_likeness"),
    message:
        "Building {rule}"
    shell:
        COMMAND


use rule limits_table1 as limits_table2 with:
    input:
        *reads("limits_table2", **SCORED),
    pathvars:
        target="limits_table2",
    params:
        **computes("limits_table2", "correlations:correlations", metrics="tree_likeness"),


use rule limits_table1 as limits_table3 with:
    input:
        *reads("limits_table3", **TEXTURED),
    pathvars:
        target="limits_table3",
    params:
        **computes("limits_table3", "correlations:separability_checked"),


use rule limits_table1 as limits_table4 with:
    input:
        *reads("limits_table4", **VOTED),
    pathvars:
        target="limits_table4",
    params:
        **computes("limits_table4", "correlations:correlations", metrics="radii"),


use rule limits_table1 as limits_table5 with:
    input:
        *reads("limits_table5", **VOTED),
    pathvars:
        target="limits_table5",
    params:
        **computes("limits_table5", "correlations:correlations", metrics="windows"),


use rule limits_table1 as limits_table6 with:
    input:
        *reads("limits_table6", **SCORED),
    pathvars:
        target="limits_table6",
    params:
        **computes("limits_table6", "correlations:correlations", metrics="radii"),


use rule limits_table1 as limits_table7 with:
    input:
        *reads("limits_table7", **SCORED),
    pathvars:
        target="limits_table7",
    params:
        **computes("limits_table7", "correlations:correlations", metrics="radii"),


use rule limits_table1 as limits_table8 with:
    input:
        *reads("limits_table8", **SCORED),
    pathvars:
        target="limits_table8",
    params:
        **computes("limits_table8", "correlations:correlations", metrics="windows"),


use rule limits_table1 as limits_table9 with:
    input:
        *reads("limits_table9", **SCORED),
    pathvars:
        target="limits_table9",
    params:
        **computes("limits_table9", "correlations:correlations", metrics="windows"),


use rule limits_table1 as limits_table10 with:
    input:
        *reads("limits_table10", **TEXTURED),
    pathvars:
        target="limits_table10",
    params:
        **computes("limits_table10", "correlations:correlations", metrics="classifiers"),


use rule limits_table1 as limits_table11 with:
    input:
        *reads("limits_table11", **SHAPES),
    pathvars:
        target="limits_table11",
    params:
        **computes("limits_table11", "correlations:metric_agreement"),


rule limits_figure1:
    input:
        *reads("limits_figure1", **TEXTURED, object_sets=OBJECT_SET),
    output:
        *FIGURE_FILES,
        out=in_report("figures/<target>.png", "Figures"),
    log:
        RESULTS / "logs/<target>.log",
    pathvars:
        target="limits_figure1",
    conda:
        conda_env("data")
    resources:
        **PLAN.asks(mem_mb=4000, minutes=60),
    params:
        **computes("limits_figure1", draw="galleries:failures"),
    message:
        "Drawing {rule}"
    shell:
        COMMAND


use rule limits_figure1 as limits_figure2 with:
    input:
        *reads("limits_figure2", **SHAPES, object_sets=OBJECT_SET),
    pathvars:
        target="limits_figure2",
    params:
        **computes("limits_figure2", draw="galleries:sources"),


use rule limits_figure1 as limits_figure3 with:
    input:
        *reads("limits_figure3", **VOTED, object_sets=OBJECT_SET),
    pathvars:
        target="limits_figure3",
    params:
        **computes("limits_figure3", draw="galleries:by_tree_likeness"),


rule limits_figure4:
    input:
        *reads("limits_figure4", **VOTED),
    output:
        *FIGURE_FILES,
        out=in_report("figures/<target>.png", "Figures"),
        numbers=RESULTS / "tables/<target>.csv",
    log:
        RESULTS / "logs/<target>.log",
    pathvars:
        target="limits_figure4",
    conda:
        conda_env("data")
    resources:
        **PLAN.asks(mem_mb=4000, minutes=60),
    params:
        **computes(
            "limits_figure4",
            "correlations:iou_against",
            draw="scatter:draw_objects",
            metrics="tree_likeness",
        ),
    message:
        "Drawing {rule}"
    shell:
        COMMAND


use rule limits_figure4 as limits_figure5 with:
    input:
        *reads("limits_figure5", **SCORED),
    pathvars:
        target="limits_figure5",
    params:
        **computes(
            "limits_figure5",
            "correlations:iou_against",
            draw="scatter:draw_fives",
            metrics="tree_likeness",
        ),


use rule limits_figure1 as limits_figure6 with:
    input:
        *reads("limits_figure6", **STYLING),
    pathvars:
        target="limits_figure6",
    params:
        **computes("limits_figure6", draw="galleries:stages"),


use rule limits_figure1 as limits_figure7 with:
    input:
        *reads("limits_figure7", **STYLING),
    pathvars:
        target="limits_figure7",
    params:
        **computes("limits_figure7", draw="galleries:intensities"),


use rule limits_figure4 as limits_figure8 with:
    input:
        *reads("limits_figure8", **TEXTURED, transfers=rules.transfer_style.output.transfers),
    pathvars:
        target="limits_figure8",
    params:
        **computes(
            "limits_figure8", "style_intensity:by_intensity", draw="style_intensity:draw_curves"
        ),


use rule limits_figure1 as limits_figure9 with:
    input:
        *reads("limits_figure9", **TEXTURED, object_sets=OBJECT_SET),
    pathvars:
        target="limits_figure9",
    params:
        **computes("limits_figure9", draw="galleries:by_separability"),


use rule limits_figure4 as limits_figure10 with:
    input:
        *reads("limits_figure10", **TEXTURED),
    pathvars:
        target="limits_figure10",
    params:
        **computes(
            "limits_figure10",
            "correlations:iou_against",
            draw="scatter:draw_fives",
            metrics="separability",
        ),


use rule limits_figure1 as limits_figure11 with:
    input:
        *reads("limits_figure11", **STYLING),
    pathvars:
        target="limits_figure11",
    params:
        **computes("limits_figure11", draw="galleries:more_examples"),


use rule limits_figure1 as limits_figure12 with:
    input:
        *reads("limits_figure12", **SHAPES, object_sets=OBJECT_SET),
    pathvars:
        target="limits_figure12",
    params:
        **computes("limits_figure12", draw="galleries:texture_variants"),


use rule limits_figure4 as limits_figure13 with:
    input:
        *reads("limits_figure13", **SHAPES),
    pathvars:
        target="limits_figure13",
    params:
        **computes("limits_figure13", "correlations:dogd_against_cpr", draw="scatter:draw_objects"),


use rule limits_table1 as limits_search with:
    input:
        *reads("limits_search", **SCORED),
    pathvars:
        target="limits_search",
    params:
        **computes("limits_search", "correlations:search"),


use rule limits_table1 as limits_retina_roads with:
    input:
        *reads("limits_retina_roads", **VOTED),
    pathvars:
        target="limits_retina_roads",
    params:
        **computes("limits_retina_roads", "text_claims:iou_by_source"),


use rule limits_table1 as limits_oversegmentation with:
    input:
        *reads("limits_oversegmentation", **SCORED | VOTED),
    pathvars:
        target="limits_oversegmentation",
    params:
        **computes("limits_oversegmentation", "text_claims:oversegmentation"),


use rule limits_table1 as limits_sensitivity with:
    input:
        *reads("limits_sensitivity", **SCORED | VOTED),
    pathvars:
        target="limits_sensitivity",
    params:
        **computes("limits_sensitivity", "correlations:sensitivity"),


use rule limits_table1 as limits_mask_choice with:
    input:
        *reads("limits_mask_choice", **SCORED),
    pathvars:
        target="limits_mask_choice",
    params:
        **computes("limits_mask_choice", "text_claims:mask_choice"),


use rule limits_table1 as limits_controls with:
    input:
        *reads("limits_controls", **CONTROLLED),
    pathvars:
        target="limits_controls",
    params:
        **computes("limits_controls", "correlations:beside_controls"),


use rule limits_table1 as limits_kinds with:
    input:
        *reads("limits_kinds", **CONTROLLED),
    pathvars:
        target="limits_kinds",
    params:
        **computes("limits_kinds", "mean_iou:by_kind"),


use rule limits_table1 as limits_baselines with:
    input:
        *reads("limits_baselines", **SCORED | VOTED),
    pathvars:
        target="limits_baselines",
    params:
        **computes("limits_baselines", "mean_iou:beside_baselines"),


use rule limits_table1 as limits_held_out with:
    input:
        *reads("limits_held_out", **CONTROLLED),
    pathvars:
        target="limits_held_out",
    params:
        **computes("limits_held_out", "held_out:beyond_size"),


rule limits_branching:
    input:
        *reads("limits_branching", **CONTROLLED),
    output:
        *FIGURE_FILES,
        *TABLE_FILES,
        out=in_report("figures/<target>.png", "Figures"),
        numbers=RESULTS / "tables/<target>.csv",
    log:
        RESULTS / "logs/<target>.log",
    pathvars:
        target="limits_branching",
    conda:
        conda_env("data")
    resources:
        **PLAN.asks(mem_mb=4000, minutes=60),
    params:
        **computes("limits_branching", "branching:by_shape", draw="branching:draw_by_width"),
    message:
        "Drawing {rule}"
    shell:
        COMMAND


use rule limits_branching as limits_stages with:
    input:
        *reads("limits_stages", stages=rules.evaluate_stages.output),
    pathvars:
        target="limits_stages",
    params:
        **computes("limits_stages", "stages:by_condition", draw="stages:draw_conditions"),


use rule limits_branching as limits_density with:
    input:
        *reads("limits_density", gaps=rules.score_gaps.output),
    pathvars:
        target="limits_density",
    params:
        **computes("limits_density", "density:by_density", draw="density:draw_filling"),


use rule limits_table1 as limits_remedies with:
    input:
        *reads("limits_remedies", finetuning=rules.evaluate_finetuning.output),
    pathvars:
        target="limits_remedies",
    params:
        **computes("limits_remedies", "mean_iou:after_tuning"),
