# The rules that make tidy tables. seeds.smk repeats them for each later seed.


include: "common.smk"
include: "fetch.smk"
include: "object_sets.smk"
include: "measure.smk"
include: "inference.smk"
include: "styling.smk"
include: "diagnosis.smk"
include: "prompts.smk"
