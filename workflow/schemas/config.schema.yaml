$schema: https://json-schema.org/draft/2020-12/schema
description: >-
  A samscope config. `x-names` marks a value that must name an entry of another section, and
  `x-kind` one that must name a data set of that kind. `x-network` marks a model that can't be a
  user's class.
type: object
additionalProperties: false
required: [results_dir, models, datasets]

properties:
  results_dir:
    description: Where everything is written.
    type: string
    minLength: 1
    pattern: ^[^{}]*$
  data_dir:
    description: Holds one folder for each raw data set. Missing open ones are downloaded here.
    type: string
    default: resources/data
  cache_dir:
    description: Holds embeddings and other costly results. Runs may share it.
    type: string
    minLength: 1
  bundle:
    description: A bundle.zip, or several, to rebuild from. It supplies the rest of the config.
    type: [string, array]
    pattern: ^[^{}]+$
    minItems: 1
    items: {type: string, pattern: "^[^{}]+$"}
  baselines:
    description: A bundle whose models join every table that they have results for.
    type: [string, "null"]
    pattern: ^[^{}]*$
  borrowed:
    description: Filled in by samscope. For each table and data set, the models from the baselines.
    type: object
    additionalProperties:
      type: object
      additionalProperties: {type: array, items: {$ref: "#/$defs/name"}}
    default: {}
  keep_in:
    description: The bundle to which the target `keep` adds the numbers that are finished.
    type: string
    pattern: ^[^{}]+$
  drop:
    description: Patterns of the files that `keep` first takes out of that bundle, as in prompting/*.
    type: array
    items: {type: string}
  seed:
    description: Every random choice derives from it.
    type: integer
    default: 0
  seeds:
    description: In the place of `seed`, several. The tables give the mean and spread over them.
    type: array
    minItems: 1
    uniqueItems: true
    items: {type: integer, minimum: 0}
  shards:
    description: Jobs for each data set and step. Results don't depend on it.
    type: integer
    minimum: 1
    default: 1
  device:
    description: auto takes CUDA where there is one.
    enum: [auto, cpu, cuda]
    default: auto
  parallel_encoders:
    description: How many jobs that encode or style images share the cores. Each holds its own network.
    type: integer
    minimum: 1
    default: 1
  gpus_per_job:
    description: What a job that runs a network asks its scheduler for, whatever `device` is.
    enum: [0, 1]
    default: 1
  gpu_partition:
    description: The Slurm partition of the jobs that run a network.
    type: string
    minLength: 1
  container:
    description: The image in which `--sdm apptainer` runs each job.
    type: string
    minLength: 1
  precision:
    description: Of the image encoder and of style transfer. auto takes bf16 where the hardware has it.
    enum: [auto, fp32, bf16, int8]
    default: auto
  resamples:
    description: Bootstrap resamples for each interval.
    type: integer
    minimum: 20
    default: 1000
  names:
    description: What tables and figures print for the key of a data set, a model or a strategy.
    type: object
    default: {}
    propertyNames: {$ref: "#/$defs/name"}
    additionalProperties: {type: string, minLength: 1, maxLength: 40}

  models:
    description: Every network, under the key that CSV files give.
    type: object
    propertyNames: {$ref: "#/$defs/name"}
    additionalProperties:
      type: object
      additionalProperties: false
      properties:
        weights:
          description: >-
            A Hugging Face name, a local file or folder, or torchvision:NAME. A fine-tuned prompt
            encoder brings the SAM that it was tuned on.
          type: string
          minLength: 1
        revision:
          description: The hub's commit, branch or tag.
          type: string
        pipeline:
          description: Whether this is a diffusers pipeline rather than one file of weights.
          type: boolean
        variant:
          description: Which of a pipeline's sets of files to take, such as fp16.
          type: string
        class:
          description: In the place of `weights`, a class of your own, as mine.py:Name or module:Name.
          type: string
        options:
          description: The keyword arguments of that class.
          type: object
        conda:
          description: The conda env in which that class runs, as a file, a folder or a name.
          type: string
          minLength: 1

  datasets:
    description: Every data set, under the key that CSV files give.
    type: object
    propertyNames: {$ref: "#/$defs/name"}
    additionalProperties: {$ref: "#/$defs/dataset"}

  tree_likeness:
    type: object
    additionalProperties: false
    default: {}
    properties:
      longest_side:
        description: The size, in pixels, that masks are brought to for CPR and DoGD.
        anyOf: [{type: integer, minimum: 1}, {const: native}]
        default: 1024
      dogd_region:
        description: Whether DoGD's windows cover the whole frame or the object's box.
        enum: [frame, box]
        default: frame
      radius:
        description: CPR's radius in pixels, for the tables that take one.
        type: integer
        minimum: 1
        default: 5
      windows:
        description: The sides of DoGD's large and small windows in pixels, for those tables.
        type: array
        items: {type: integer, minimum: 1}
        minItems: 2
        maxItems: 2
        default: [127, 3]

  separability:
    type: object
    additionalProperties: false
    default: {}
    properties:
      recipe:
        description: Follow the authors' code or the paper's text.
        enum: [code, paper]
        default: code

  limits:
    description: The models and data sets that play each role in the Limits paper.
    type: object
    additionalProperties: false
    required: [models]
    properties:
      models:
        description: The SAMs to score. The search and the galleries use the first.
        type: array
        minItems: 1
        uniqueItems: true
        items: {$ref: "#/$defs/model_name"}
      only_on:
        description: For a costly model, the only data sets that it is scored on.
        type: object
        propertyNames: {$ref: "#/$defs/model_name"}
        additionalProperties: {$ref: "#/$defs/dataset_names"}
      texture_network:
        description: The ResNet whose first layer gives texture features.
        $ref: "#/$defs/network_name"
      synthetic:
        description: A data set of kind synthetic_trees.
        x-kind: synthetic_trees
        $ref: "#/$defs/dataset_name"
      branching:
        description: A data set of kind branching_shapes. By default, one in `synthetic`'s textures.
        x-kind: branching_shapes
        $ref: "#/$defs/dataset_name"
      detailed:
        description: In the place of DIS5K.
        $ref: "#/$defs/dataset_names"
      instances:
        description: In the place of iShape's six subsets.
        $ref: "#/$defs/dataset_names"
      low_contrast:
        description: In the place of Plittersdorf.
        $ref: "#/$defs/dataset_names"
      sensitivity:
        description: Data sets for `limits_sensitivity` alone, which no claim rests on.
        $ref: "#/$defs/dataset_names"
      held_out:
        description: Data sets with no other role, for `limits_held_out`, and the SAMs to score there.
        type: object
        additionalProperties: false
        required: [models, datasets]
        properties:
          models: {type: array, minItems: 1, uniqueItems: true, items: {$ref: "#/$defs/model_name"}}
          datasets: {$ref: "#/$defs/dataset_names", minItems: 1}
      search:
        description: The training split on which R, a and b are searched.
        $ref: "#/$defs/dataset_name"
      remedies:
        description: The data sets to tune on, each with the prompt to tune for.
        type: object
        propertyNames: {$ref: "#/$defs/dataset_name"}
        additionalProperties: {enum: [box, none]}
      remedy_images:
        description: The numbers of labelled images that `limits_remedies` tunes on.
        type: array
        items: {type: integer, minimum: 5, maximum: 100}
        minItems: 1
        uniqueItems: true
        default: [5, 10, 20]
      stages:
        description: >-
          The data sets of `limits_stages`, each with its models. The controls run for the first.
        type: object
        propertyNames: {$ref: "#/$defs/dataset_name"}
        additionalProperties:
          {type: array, minItems: 1, uniqueItems: true, items: {$ref: "#/$defs/network_name"}}
      stage_fitting:
        type: object
        additionalProperties: false
        default: {}
        properties:
          images:
            description: The images that `limits_stages` fits on. As many others are held out.
            type: integer
            minimum: 2
            default: 10
          steps:
            description: The training steps of its decoder, and of its prompt tokens.
            type: integer
            minimum: 1
            default: 200
      lattices:
        description: A data set of kind lattices, for `limits_density`.
        x-kind: lattices
        $ref: "#/$defs/dataset_name"
      magnified:
        description: A data set of kind magnified_crops, for `limits_density`.
        x-kind: magnified_crops
        $ref: "#/$defs/dataset_name"
      styled:
        description: A data set of kind styled_objects.
        x-kind: styled_objects
        $ref: "#/$defs/dataset_name"

  leaderboard:
    description: The comparison of models on a fixed suite of generated images.
    type: object
    additionalProperties: false
    required: [suite]
    properties:
      suite:
        description: A data set of kind benchmark_suite.
        x-kind: benchmark_suite
        $ref: "#/$defs/dataset_name"
      models:
        description: The models to score, if they aren't those of `limits.models`.
        type: array
        uniqueItems: true
        items: {$ref: "#/$defs/model_name"}
      real:
        description: Real data sets for `leaderboard_real`, each with its like in the suite.
        type: object
        propertyNames: {$ref: "#/$defs/dataset_name"}
        additionalProperties: {enum: [thin_lines, dense_branches, low_contrast, small, ordinary]}

  prompting:
    description: The Prompting paper's benchmark.
    type: object
    additionalProperties: false
    required: [model, datasets]
    properties:
      model: {$ref: "#/$defs/network_name"}
      saliency_network:
        description: A DINOv2 as a stand-in, or a .pt2 file. Without it, saliency is left out.
        $ref: "#/$defs/network_name"
      strategies:
        description: Your own strategies by name, each a function, as mine.py:name or module:name.
        type: object
        propertyNames: {$ref: "#/$defs/name"}
        additionalProperties: {type: string}
      datasets:
        description: Those of kind pointprompt have human clicks. The others get simulated ones.
        $ref: "#/$defs/dataset_names"
        minItems: 1
      people:
        description: A data set of kind whats_the_point, for prompting_people.
        x-kind: whats_the_point
        $ref: "#/$defs/dataset_name"
      interactive:
        description: A data set of kind davis345, for prompting_clicks.
        x-kind: davis345
        $ref: "#/$defs/dataset_name"
      model_for:
        description: Another SAM than `model`, for either of those two experiments.
        type: object
        additionalProperties: false
        default: {}
        properties:
          people: {$ref: "#/$defs/network_name"}
          interactive: {$ref: "#/$defs/network_name"}
      optimise_for:
        description: The masks for which the clicker and the count search are run, from `first` on.
        type: array
        uniqueItems: true
        items: {enum: [first, confident, single, oracle]}
        prefixItems: [{const: first}]
        minItems: 1
        default: [first, confident, single, oracle]
      tries:
        description: The draws of random points, of which prompting_gap takes the best.
        type: integer
        minimum: 1
        default: 10
      objects_per_image:
        description: Use only this many of an image's objects, drawn at random.
        type: integer
        minimum: 1
      object_counts:
        description: The authors' object_counts.csv, absolute or within data_dir.
        type: string
      reported_step:
        description: Which of an annotator's steps the tables report.
        enum: [best, first, last]
        default: best
      feedback_clicks:
        description: The most clicks that the simulated clicker makes.
        type: integer
        minimum: 1
        default: 10
      point_counts:
        description: The numbers of points that the search tries.
        type: object
        additionalProperties: false
        default: {}
        properties:
          inclusion:
            type: array
            items: {type: integer, minimum: 1, maximum: 50}
            default: [1, 2, 3, 4, 6, 8, 10, 12, 14, 16]
          exclusion:
            type: array
            items: {type: integer, minimum: 0, maximum: 50}
            default: [1, 2, 3, 4, 5]
      budgets:
        description: The equal numbers of points at which prompting_budgets compares all methods.
        type: object
        additionalProperties: false
        default: {}
        properties:
          points:
            description: Without it, every number from 1 to 10, or to feedback_clicks if fewer.
            type: array
            minItems: 1
            items: {type: integer, minimum: 1, maximum: 50}
          exclusion_shares:
            description: The shares of a budget, rounded down, that are tried as exclusion points.
            type: array
            minItems: 1
            items: {type: number, minimum: 0, exclusiveMaximum: 1}
            default: [0, 0.25, 0.5]
      quirks:
        description: Where the authors' code departs from their paper.
        type: object
        additionalProperties: false
        default: {}
        properties:
          swapped_axes: {type: boolean, default: false}
          extra_point: {type: boolean, default: false}
          seismic_twice: {type: boolean, default: false}
      finetuning:
        type: object
        additionalProperties: false
        default: {}
        properties:
          loss: {enum: [dice, dice_and_cross_entropy], default: dice_and_cross_entropy}
          max_epochs: {type: integer, minimum: 1, default: 50}
          prompts_for:
            description: The mask for which the prompts are chosen. The single mask is scored.
            enum: [single, first]
            default: single
          test_images:
            description: For any data set, the images to test on instead of a random quarter.
            type: object
            propertyNames: {$ref: "#/$defs/dataset_name"}
            additionalProperties: {type: array, items: {type: [string, integer]}}
            default: {}

$defs:
  name: {type: string, pattern: "^[A-Za-z][A-Za-z0-9_]*$"}
  model_name: {type: string, x-names: models}
  network_name: {type: string, x-names: models, x-network: true}
  dataset_name: {type: string, x-names: datasets}
  dataset_names: {type: array, uniqueItems: true, items: {$ref: "#/$defs/dataset_name"}}

  shared_keys:
    any:
      properties: &any_keys
        kind: {}
        shards:
          description: Overrides the top-level setting.
          type: integer
          minimum: 1
        precision:
          description: Overrides the top-level setting.
          enum: [auto, fp32, bf16, int8]
        box_points:
          description: Positive and negative points that go with the box prompt.
          type: array
          items: {type: integer, minimum: 0}
          minItems: 2
          maxItems: 2
          default: [0, 0]
    raw:
      properties:
        <<: *any_keys
        source:
          description: An entry of resources/datasets.yaml, which is also its folder in data_dir.
          type: string
        path:
          description: Any other folder, absolute or within data_dir. It is never downloaded.
          type: string
        stands_for:
          description: The paper's data set whose published values stand beside this one's.
          enum:
            [dis, ishape_antenna, ishape_branch, ishape_fence, ishape_hanger, ishape_log,
             ishape_wire, plittersdorf, baseball_bat, bird, bus, cat, clock, cow, dog, tie,
             stop_sign, dolphin_above, dolphin_below, polyp, skin, breast, salt_dome, chalk_group]
        limit:
          description: Use only this many images, drawn at random.
          type: integer
          minimum: 1
        split_components:
          description: Make each connected component an object of its own.
          type: boolean
          default: false
    demo:
      properties: &demo_keys
        <<: *any_keys
        count:
          description: The number of images.
          type: integer
          minimum: 1
    shapes: &shapes
      description: Each object is drawn from these.
      type: array
      minItems: 1
      items: {enum: [blob, ring, roads, vessels]}

  reading:
    description: Keys that some of the readers take.
    properties:
      images:
        description: The images' folder, within the data set's.
        type: string
        default: images
      masks:
        description: The masks' folder, which may be the images'.
        type: string
        default: masks
      masks_are:
        description: Whether a mask file holds one object, or one for each value.
        enum: [auto, binary, instances]
        default: auto
      threshold:
        description: In a grey binary mask, the object is what lies above this.
        type: integer
        minimum: 0
        maximum: 254
        default: 127
      image_names: &pattern
        description: A path below its folder, with {id} for what pairs the files and * for the rest.
        type: string
        pattern: '\{id\}'
      mask_names: *pattern
      void:
        description: The mask value, or the colour as "#rrggbb", that scoring ignores.
        type: [integer, string]
        pattern: ^#[0-9a-fA-F]{6}$
      background:
        description: The mask value or colour that is no object, where that isn't found unaided.
        type: [integer, string]
        pattern: ^#[0-9a-fA-F]{6}$
      bands:
        description: Of a photo's bands, counted from 1, the one or the three to use.
        type: array
        items: {type: integer, minimum: 1}
        minItems: 1
        maxItems: 3
        not: {minItems: 2, maxItems: 2}
      range:
        description: The values of a photo that become black and white, in place of those found.
        type: array
        items: {type: number}
        minItems: 2
        maxItems: 2
      include_crowds:
        description: Read annotations that are marked iscrowd too.
        type: boolean
        default: false
      splits:
        description: Each JSON file with its folder of images, within the data set's folder.
        type: array
        minItems: 1
        items:
          type: object
          additionalProperties: false
          required: [annotations, images]
          properties: {annotations: {type: string}, images: {type: string}}
      categories:
        description: Keep only objects of these categories.
        type: array
        minItems: 1
        items: {type: [string, integer]}
      merge_categories:
        description: Make all of an image's objects of one category a single object.
        type: boolean
        default: false

  dataset:
    description: These kinds are generated. Those that are read come from datasets/registry.py.
    type: object
    required: [kind]
    properties:
      kind:
        enum:
          [benchmark_suite, branching_shapes, demo_masks, demo_scenes, demo_textures, lattices,
           magnified_crops, styled_objects, synthetic_trees]
    allOf:
      - if: {required: [kind], properties: {kind: {const: benchmark_suite}}}
        then:
          additionalProperties: false
          required: [version]
          properties:
            <<: *any_keys
            version:
              description: Scores of different versions can't be compared.
              enum: [1]
      - if: {required: [kind], properties: {kind: {const: synthetic_trees}}}
        then:
          additionalProperties: false
          required: [masks, textures]
          properties:
            <<: *any_keys
            masks:
              description: The data sets whose masks give the shapes.
              $ref: "#/$defs/dataset_names"
              minItems: 1
            textures: {$ref: "#/$defs/dataset_name"}
            texture_pairs:
              description: Images of each shape. An odd number, so that no vote is tied.
              enum: [1, 3, 5, 7, 9, 11, 13, 15]
              default: 7
            min_component:
              description: The area, in pixels, of the smallest component that may be drawn.
              type: integer
              minimum: 0
              default: 0
            draw:
              description: Whether a component's chance is in proportion to its area.
              enum: [by_area, uniformly]
              default: uniformly
            images_per_source:
              description: Keep the shapes of only this many random images of each set in `masks`.
              type: integer
              minimum: 1
      - if: {required: [kind], properties: {kind: {const: branching_shapes}}}
        then:
          additionalProperties: false
          required: [textures]
          properties:
            <<: *any_keys
            textures: {$ref: "#/$defs/dataset_name"}
            draws:
              description: Sets of shapes, each with its own pair of textures, on four images.
              type: integer
              minimum: 1
              default: 10
      - if: {required: [kind], properties: {kind: {const: lattices}}}
        then:
          additionalProperties: false
          required: [textures]
          properties:
            <<: *any_keys
            textures: {$ref: "#/$defs/dataset_name"}
            draws:
              description: Sets of lattices, each with every condition in its own pair of textures.
              type: integer
              minimum: 1
              default: 6
            widths:
              description: The widths of the lines, in pixels.
              type: array
              minItems: 2
              uniqueItems: true
              items: {type: integer, minimum: 2, maximum: 24}
              default: [4, 8, 16]
            gaps:
              description: The gaps between neighbouring lines, in pixels.
              type: array
              minItems: 2
              uniqueItems: true
              items: {type: integer, minimum: 2, maximum: 128}
              default: [4, 8, 16, 32, 64]
      - if: {required: [kind], properties: {kind: {const: magnified_crops}}}
        then:
          additionalProperties: false
          required: [objects]
          properties:
            <<: *any_keys
            objects:
              description: The data sets to take photos from.
              $ref: "#/$defs/dataset_names"
              minItems: 1
            count:
              description: The number of photos of each, or all if it has fewer.
              type: integer
              minimum: 1
              default: 10
            zoom:
              description: How many times larger an object is in the crop than in the photo.
              type: integer
              minimum: 2
              maximum: 8
              default: 3
      - if: {required: [kind], properties: {kind: {const: styled_objects}}}
        then:
          additionalProperties: false
          required: [objects, textures, inpainting, style_network]
          properties:
            <<: *any_keys
            objects:
              description: The data sets to take objects from.
              $ref: "#/$defs/dataset_names"
              minItems: 1
            textures: {$ref: "#/$defs/dataset_name"}
            count:
              description: The number of objects, or all that qualify if there are fewer.
              type: integer
              minimum: 1
              default: 484
            side:
              description: The size of the square images, in pixels.
              type: integer
              minimum: 64
              multipleOf: 8
              default: 512
            inpainting:
              description: A pipeline in `models`, or biharmonic for the stand-in.
              if: {not: {const: biharmonic}}
              then: {$ref: "#/$defs/network_name"}
            style_network:
              description: A VGG19 in `models`, or a ResNet-18 as a stand-in.
              $ref: "#/$defs/network_name"
            style_scale:
              description: A factor on the style loss, for a network other than VGG19.
              type: number
              exclusiveMinimum: 0
              default: 1
            intensities:
              description: The number of alphas, spaced evenly from 1 to 4000.
              type: integer
              minimum: 2
              maximum: 8
              default: 8
            extra_alpha:
              description: One intensity more, beyond the paper's strongest.
              type: number
              exclusiveMinimum: 4000
            evaluations:
              description: Evaluations of the loss for each image.
              type: integer
              minimum: 2
              default: 320
      - if: {required: [kind], properties: {kind: {const: demo_textures}}}
        then:
          additionalProperties: false
          required: [count]
          properties: *demo_keys
      - if: {required: [kind], properties: {kind: {const: demo_masks}}}
        then:
          additionalProperties: false
          required: [count, shapes]
          properties: {<<: *demo_keys, shapes: *shapes}
      - if: {required: [kind], properties: {kind: {const: demo_scenes}}}
        then:
          additionalProperties: false
          required: [count, shapes]
          properties:
            <<: *demo_keys
            shapes: *shapes
            grid:
              description: Rows and columns of objects.
              type: array
              items: {type: integer, minimum: 1, maximum: 8}
              minItems: 2
              maxItems: 2
              default: [2, 3]
            contrast:
              description: The range of an object's opacity over the photo behind it.
              type: array
              items: {type: number, minimum: 0, maximum: 1}
              minItems: 2
              maxItems: 2
              default: [0.5, 1]
