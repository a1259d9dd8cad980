# Real images on a laptop. Pass `--config data_dir=FOLDER`, laid out as docs/data.md shows.
# Each data set has a `path`, so nothing is downloaded.
results_dir: results/sample
shards: 2

models:
  vit_b: {weights: facebook/sam-vit-base}
  resnet18: {weights: microsoft/resnet-18}
  dinov2: {weights: facebook/dinov2-small}

datasets:
  retina: {kind: retina, path: retina_blood_vessel, limit: 20}
  massachusetts: {kind: massachusetts, path: massachusetts_roads, limit: 20}
  brodatz: {kind: brodatz, path: colored_brodatz}
  synthetic:
    kind: synthetic_trees
    masks: [retina, massachusetts]
    textures: brodatz
    texture_pairs: 3
  branching: {kind: branching_shapes, textures: brodatz}

  voc: {kind: voc, path: voc2012, split: trainval, box_points: [5, 10]}
  coco:
    kind: coco
    path: coco
    splits: [{annotations: annotations/instances_val2017.json, images: val2017}]
    box_points: [5, 5]
  coco_train:
    kind: coco
    path: coco
    splits: [{annotations: annotations/instances_train2017.json, images: train2017}]
    box_points: [5, 10]
  coco_classes:
    kind: coco
    path: coco
    splits:
      - {annotations: annotations/instances_train2017.json, images: train2017}
      - {annotations: annotations/instances_val2017.json, images: val2017}
    categories: [baseball bat, bird, bus, cat, clock, cow, dog, stop sign, tie]
    merge_categories: true
  kvasir: {kind: folder, path: kvasir_seg/Kvasir-SEG, box_points: [0, 2]}
  busi: {kind: folder, path: busi/Dataset_BUSI_with_GT, images: ., masks: ., box_points: [0, 2]}
  pointed: {kind: whats_the_point, path: whats_the_point, limit: 10}

  styled:
    kind: styled_objects
    objects: [voc, coco]
    textures: brodatz
    count: 6
    side: 256
    inpainting: biharmonic
    style_network: resnet18
    style_scale: 3
    intensities: 3
    evaluations: 40
    box_points: [0, 2]

limits:
  models: [vit_b]
  texture_network: resnet18
  synthetic: synthetic
  branching: branching
  detailed: [voc]
  instances: [coco]
  low_contrast: [kvasir, busi]
  search: coco_train
  styled: styled

prompting:
  model: vit_b
  saliency_network: dinov2
  datasets: [coco_classes, kvasir, busi]
  people: pointed
  feedback_clicks: 10
  budgets: {exclusion_shares: [0, 0.34]}
  point_counts: {inclusion: [2, 5], exclusion: [1, 2]}
  finetuning: {max_epochs: 2}
