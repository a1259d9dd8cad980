# The reproduction: the papers' data sets and models, with the authors' settings.
results_dir: results/paper
shards: 4

models:
  vit_h: {weights: facebook/sam-vit-huge, revision: 87aecf0df4ce6b30cd7de76e87673c49644bdf67}
  vit_b: {weights: facebook/sam-vit-base, revision: 70c1a07f894ebb5b307fd9eaaee97b9dfc16068f}
  resnet18: {weights: microsoft/resnet-18, revision: 65a5785d9156231087c481e0c7dd33a5ff6f7e3e}
  vgg19: {weights: "torchvision:vgg19"}
  stable_diffusion:
    weights: stable-diffusion-v1-5/stable-diffusion-inpainting
    revision: 8a4288a76071f7280aedbdb3253bdb9e9d5d84bb
    pipeline: true
    variant: fp16
  # A stand-in: the paper's VST is only on a file-sharing site. A .pt2 export of it can go here.
  dinov2: {weights: facebook/dinov2-small, revision: ed25f3a31f01632728cabb09d1542f84ab7b0056}

datasets:
  retina: {kind: retina, shards: 1}
  deepglobe: {kind: deepglobe, limit: 80, shards: 1}
  brodatz: {kind: brodatz, shards: 1}
  synthetic:
    kind: synthetic_trees
    masks: [retina, deepglobe]
    textures: brodatz
    texture_pairs: 7
    draw: uniformly
    min_component: 0
  branching: {kind: branching_shapes, textures: brodatz, draws: 40}
  lattices: {kind: lattices, textures: brodatz, draws: 40}
  magnified: {kind: magnified_crops, objects: [retina, deepglobe, dis], count: 80}

  dis: {kind: dis, split: DIS-VD, threshold: 128, box_points: [5, 10]}
  dis_train: {kind: dis, split: DIS-TR, threshold: 128, box_points: [5, 10], shards: 16}
  ishape_antenna: {kind: ishape, subset: antenna, box_points: [5, 5]}
  ishape_branch: {kind: ishape, subset: branch, box_points: [5, 5]}
  ishape_fence: {kind: ishape, subset: fence, box_points: [5, 5]}
  ishape_hanger: {kind: ishape, subset: hanger, box_points: [5, 5]}
  ishape_log: {kind: ishape, subset: log, box_points: [5, 5]}
  ishape_wire: {kind: ishape, subset: wire, box_points: [5, 5]}
  plittersdorf: {kind: plittersdorf, box_points: [0, 2], shards: 1}

  voc: {kind: voc, split: val, shards: 1}
  styled:
    kind: styled_objects
    objects: [voc]
    textures: brodatz
    count: 484
    inpainting: stable_diffusion
    style_network: vgg19
    box_points: [0, 2]
    shards: 32

  baseball_bat: {kind: pointprompt, subset: baseball_bat, shards: 1}
  bird: {kind: pointprompt, subset: bird, shards: 1}
  bus: {kind: pointprompt, subset: bus, shards: 1}
  cat: {kind: pointprompt, subset: cat, shards: 1}
  clock: {kind: pointprompt, subset: clock, shards: 1}
  cow: {kind: pointprompt, subset: cow, shards: 1}
  dog: {kind: pointprompt, subset: dog, shards: 1}
  tie: {kind: pointprompt, subset: tie, shards: 1}
  stop_sign: {kind: pointprompt, subset: stop_sign, shards: 1}
  dolphin_above: {kind: pointprompt, subset: dolphin_above, shards: 1}
  dolphin_below: {kind: pointprompt, subset: dolphin_below, shards: 1}
  polyp: {kind: pointprompt, subset: polyp, shards: 1}
  skin: {kind: pointprompt, subset: skin, shards: 1}
  breast: {kind: pointprompt, subset: breast, shards: 1}
  salt_dome: {kind: pointprompt, subset: salt_dome, shards: 1}
  chalk_group: {kind: pointprompt, subset: chalk_group, shards: 1}

limits:
  models: [vit_h, vit_b]
  texture_network: resnet18
  synthetic: synthetic
  branching: branching
  detailed: [dis]
  instances: [ishape_antenna, ishape_branch, ishape_fence, ishape_hanger, ishape_log, ishape_wire]
  low_contrast: [plittersdorf]
  search: dis_train
  styled: styled
  # The retinas are of 20 eyes, which allows 10 to fit on and 10 to hold out.
  stages:
    retina: [vit_h, vit_b]
    deepglobe: [vit_h, vit_b]
    plittersdorf: [vit_h, vit_b]
  lattices: lattices
  magnified: magnified

prompting:
  model: vit_h
  saliency_network: dinov2
  # Add `object_counts: FILE` if you have the authors' counts. Four of Figure 4's features use them.
  quirks: {swapped_axes: true, extra_point: true, seismic_twice: true}
  # The paper tunes SAM's single mask on Table I's prompts, which were chosen for the first mask.
  finetuning: {prompts_for: first}
  budgets: {points: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10]}
  datasets:
    - baseball_bat
    - bird
    - bus
    - cat
    - clock
    - cow
    - dog
    - tie
    - stop_sign
    - dolphin_above
    - dolphin_below
    - polyp
    - skin
    - breast
    - salt_dome
    - chalk_group
