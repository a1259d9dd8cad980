# The reproduction: the papers' data sets and models, with the authors' settings.
results_dir: results/paper
shards: 4

models:
  vit_h: {weights: facebook/sam-vit-huge, revision: 87aecf0df4ce6b30cd7de76e87673c49644bdf67}
  vit_b: {weights: facebook/sam-vit-base, revision: 70c1a07f894ebb5b307fd9eaaee97b9dfc16068f}
  resnet18: {weights: "torchvision:resnet18"}
  vgg19: {weights: "torchvision:vgg19"}
  stable_diffusion:
    weights: stable-diffusion-v1-5/stable-diffusion-inpainting
    revision: 8a4288a76071f7280aedbdb3253bdb9e9d5d84bb
    pipeline: true
    variant: fp16

datasets:
  retina: {kind: retina, shards: 1}
  deepglobe: {kind: deepglobe, limit: 80, shards: 1}
  brodatz: {kind: brodatz, shards: 1}
  synthetic:
    kind: synthetic_trees
    masks: [retina, deepglobe]
    textures: brodatz
    texture_pairs: 7
    min_component: 0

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

limits:
  models: [vit_h, vit_b]
  texture_network: resnet18
  synthetic: synthetic
  detailed: [dis]
  instances: [ishape_antenna, ishape_branch, ishape_fence, ishape_hanger, ishape_log, ishape_wire]
  low_contrast: [plittersdorf]
  search: dis_train
  styled: styled
