# The demo: generated images with exact masks, scored by the real SAM ViT-B.
# Encoding is most of its time, so each data set has the fewest images that its tables allow.
results_dir: results/demo
resamples: 100
# Its jobs are short, so one encodes while another starts up.
parallel_encoders: 2

models:
  vit_b: {weights: facebook/sam-vit-base}
  resnet18: {weights: microsoft/resnet-18}
  dinov2: {weights: facebook/dinov2-small}

datasets:
  vessels: {kind: demo_masks, count: 3, shapes: [vessels]}
  roads: {kind: demo_masks, count: 3, shapes: [roads]}
  textures: {kind: demo_textures, count: 12}
  synthetic: {kind: synthetic_trees, masks: [vessels, roads], textures: textures, texture_pairs: 3}
  branching: {kind: branching_shapes, textures: textures, draws: 2}

  filigree: &filigree
    kind: demo_scenes
    count: 5
    shapes: [blob, ring, roads, vessels]
    contrast: [0.25, 0.6]
    box_points: [5, 10]
  filigree_train: {<<: *filigree, count: 1, grid: [4, 6]}
  clutter:
    kind: demo_scenes
    count: 5
    shapes: [blob, ring, roads, vessels]
    contrast: [0.02, 0.7]
    box_points: [5, 5]
  camouflage:
    kind: demo_scenes
    count: 5
    shapes: [blob]
    contrast: [0.02, 0.4]
    box_points: [0, 2]

  trees: {kind: demo_scenes, count: 4, shapes: [vessels], grid: [1, 1], contrast: [0.15, 0.3]}
  lattices: {kind: lattices, textures: textures, draws: 2, widths: [4, 16], gaps: [4, 16, 64]}

  portraits: {kind: demo_scenes, count: 2, shapes: [blob], grid: [1, 1], contrast: [0.4, 0.6]}
  styled:
    kind: styled_objects
    objects: [portraits]
    textures: textures
    count: 2
    side: 128
    inpainting: biharmonic
    style_network: resnet18
    style_scale: 1000
    intensities: 2
    evaluations: 100
    box_points: [0, 2]

limits:
  models: [vit_b]
  texture_network: resnet18
  synthetic: synthetic
  branching: branching
  detailed: [filigree]
  instances: [clutter]
  low_contrast: [camouflage]
  search: filigree_train
  styled: styled
  stages: {trees: [vit_b]}
  stage_fitting: {images: 2, steps: 30}
  lattices: lattices

prompting:
  model: vit_b
  saliency_network: dinov2
  datasets: [clutter]
  objects_per_image: 2
  feedback_clicks: 10
  budgets: {points: [1, 2, 5, 10], exclusion_shares: [0, 0.4]}
  point_counts: {inclusion: [2, 5], exclusion: [1, 2]}
  finetuning: {max_epochs: 1}
