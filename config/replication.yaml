# Our own test of both papers, which takes some hours on 2 cores, in the parts that
# docs/reproduce.md lists. Pass `--config data_dir=FOLDER`, laid out as docs/data.md shows.
# Each experiment was written here before it ran. docs/findings.md lists the choices that were
# revised after a first result. Don't move a set, a size or the seed for a verdict.
results_dir: results/replication_run
keep_in: results/replication/bundle.zip
seed: 0
shards: 2
precision: fp32

models:
  vit_b: {weights: facebook/sam-vit-base, revision: 70c1a07f894ebb5b307fd9eaaee97b9dfc16068f}
  sam2_tiny: {weights: facebook/sam2.1-hiera-tiny, revision: de431c4043854a71d8101e17995dfe596bf101a5}
  vit_h: {weights: facebook/sam-vit-huge, revision: 87aecf0df4ce6b30cd7de76e87673c49644bdf67}
  resnet18: {weights: microsoft/resnet-18, revision: 65a5785d9156231087c481e0c7dd33a5ff6f7e3e}
  vgg19: {weights: "torchvision:vgg19"}
  dinov2: {weights: facebook/dinov2-small, revision: ed25f3a31f01632728cabb09d1542f84ab7b0056}

datasets:
  brodatz: {kind: brodatz, path: colored_brodatz}
  # The paper's design, with Massachusetts Roads in the place of DeepGlobe.
  retina: {kind: retina, path: retina_blood_vessel}
  massachusetts_80: {kind: massachusetts, path: massachusetts_roads}
  synthetic: &synthetic
    kind: synthetic_trees
    masks: [retina, massachusetts_80]
    textures: brodatz
    texture_pairs: 7
    draw: uniformly
    min_component: 0
  # For comparing models: 28 of those shapes, each in its first three pairs of textures.
  synthetic_subset: {<<: *synthetic, images_per_source: 14, texture_pairs: 3}
  # A draw by area gives whole vessel trees and road networks, all with a CPR near 1.
  massachusetts: {kind: massachusetts, path: massachusetts_roads, limit: 20}
  synthetic_by_area:
    kind: synthetic_trees
    masks: [drive, massachusetts]
    textures: brodatz
    texture_pairs: 3
    draw: by_area
    min_component: 50
  branching: {kind: branching_shapes, textures: brodatz}

  # Each set takes the points that the paper gives to the set in whose role it stands.
  drive:
    kind: folder
    path: drive/DRIVE/training
    masks: 1st_manual
    image_names: "{id}_training.tif"
    mask_names: "{id}_manual1.gif"
    box_points: [5, 10]
  cracks: {kind: crackforest, path: crackforest, box_points: [5, 10]}
  aerial_roads:
    kind: folder
    path: aerial_roads/training
    images: images
    masks: groundtruth
    masks_are: binary
    threshold: 127
    box_points: [5, 10]
  # Its labels lie a few pixels off the cables, so no claim rests on it.
  cables:
    kind: folder
    path: cables/cable_dataset_simple
    images: .
    masks: .
    image_names: "{id}.jpg"
    mask_names: "{id}_mask_*.png"
    box_points: [5, 10]
  dis5k:
    kind: folder
    path: dis5k/DIS5K/DIS5K-test
    images: im
    masks: gt
    masks_are: binary
    threshold: 128
    box_points: [5, 10]
  voc: {kind: voc, path: voc2012, split: trainval, box_points: [5, 10]}
  davis: {kind: davis345, path: davis345, limit: 30, box_points: [5, 10]}
  coco:
    kind: coco
    path: coco
    splits:
      - {annotations: annotations/instances_train2017.json, images: train2017}
      - {annotations: annotations/instances_val2017.json, images: val2017}
    box_points: [5, 5]

  cod10k: {kind: folder, path: cod10k, images: Image, masks: GT_Object, box_points: [0, 2]}
  kvasir: {kind: folder, path: kvasir_seg/Kvasir-SEG, box_points: [0, 2]}
  busi: {kind: folder, path: busi/Dataset_BUSI_with_GT, images: ., masks: ., box_points: [0, 2]}
  nuclei:
    kind: folder
    path: dsb2018/stage1_train
    images: .
    masks: .
    image_names: "{id}/images/*.png"
    mask_names: "{id}/masks/*.png"
    box_points: [0, 2]

  # VOC's void band parts the instances of a class, so a class's components stand for instances.
  voc_photos:
    kind: folder
    path: whats_the_point/VOC2012
    images: JPEGImages
    masks: SegmentationClass
    masks_are: instances
    void: 255
    split_components: true
  # The paper's eight intensities and three composites are the defaults. It gives no number of
  # evaluations. The tutorial that it follows takes 320, which would add five hours on two cores.
  styled:
    kind: styled_objects
    objects: [voc_photos]
    textures: brodatz
    count: 24
    side: 192
    evaluations: 100
    inpainting: biharmonic
    style_network: vgg19
    box_points: [0, 2]

  lattices: {kind: lattices, textures: brodatz, draws: 6, widths: [4, 8, 16], gaps: [4, 8, 16, 32, 64]}
  magnified: {kind: magnified_crops, objects: [drive, cracks, aerial_roads], count: 10, zoom: 3}

  pointed: {kind: whats_the_point, path: whats_the_point}
  davis345: {kind: davis345, path: davis345}

  # Other draws from the public sets behind 12 of PointPrompt's 16. ViT-H takes 21 s for an image
  # in bf16 on one core, hence the limits. Box points are as for `coco` and `kvasir`.
  baseball_bat: &coco_class
    <<: &table1 {limit: 8, precision: bf16, shards: 1, box_points: [0, 2]}
    kind: coco
    path: table1/coco_classes
    splits: [{annotations: instances.json, images: images}]
    merge_categories: true
    limit: 10
    box_points: [5, 5]
    categories: [baseball bat]
    stands_for: baseball_bat
  bird: {<<: *coco_class, categories: [bird], stands_for: bird}
  bus: {<<: *coco_class, categories: [bus], stands_for: bus}
  cat: {<<: *coco_class, categories: [cat], stands_for: cat}
  clock: {<<: *coco_class, categories: [clock], stands_for: clock, limit: 8}
  cow: {<<: *coco_class, categories: [cow], stands_for: cow}
  dog: {<<: *coco_class, categories: [dog], stands_for: dog, limit: 8}
  tie: {<<: *coco_class, categories: [tie], stands_for: tie, limit: 8}
  stop_sign: {<<: *coco_class, categories: [stop sign], stands_for: stop_sign, limit: 8}
  polyp: {<<: *table1, kind: folder, path: table1/kvasir_seg/Kvasir-SEG, stands_for: polyp}
  skin:
    <<: *table1
    kind: folder
    path: table1/isic_ham10000
    image_names: "{id}.jpg"
    mask_names: "{id}_segmentation.png"
    stands_for: skin
  breast:
    <<: *table1
    kind: folder
    path: table1/busi/Dataset_BUSI_with_GT
    images: .
    masks: .
    stands_for: breast

limits:
  models: [vit_b, sam2_tiny, vit_h]
  only_on:
    vit_h: [synthetic_subset, drive, coco, cod10k]
    sam2_tiny:
      [synthetic_subset, synthetic_by_area, branching, drive, cracks, aerial_roads, cables, dis5k,
       voc, davis, coco, cod10k, kvasir, busi, nuclei, lattices, magnified]
  texture_network: resnet18
  synthetic: synthetic
  sensitivity: [synthetic_subset, synthetic_by_area, cables]
  branching: branching
  detailed: [drive, cracks, aerial_roads, dis5k, voc, davis]
  instances: [coco]
  low_contrast: [cod10k, kvasir, busi, nuclei]
  styled: styled
  remedies: {drive: none, cracks: none, cod10k: box, kvasir: box, coco: box}
  # A stage's loss is what the best condition gains by freeing it. Gaps are taken to be filled at a
  # fixed size if the onset's exponent is near 0, and at a fixed ratio to the width if it is near 1.
  stages:
    drive: [vit_b, sam2_tiny, vit_h]
    cracks: [vit_b, sam2_tiny]
    aerial_roads: [vit_b, sam2_tiny]
    cod10k: [vit_b, sam2_tiny]
  stage_fitting: {images: 10, steps: 200}
  lattices: lattices
  magnified: magnified
  # The test is each metric's ρ with IoU within the sets, at equal area and IoU of the filled box.
  held_out:
    models: [vit_h]
    datasets: &table1_sets
      [baseball_bat, bird, bus, cat, clock, cow, dog, tie, stop_sign, polyp, skin, breast]

# The main comparison is of Table I's 60 cells at searched counts, without saliency, whose network
# is a stand-in. docs/prompting.md defines a cell's agreement, and the offset of our images.
prompting:
  model: vit_h
  saliency_network: dinov2
  datasets: *table1_sets
  quirks: {swapped_axes: true, extra_point: true}
  optimise_for: [first]
  # The search also tries the published counts, from which it starts.
  point_counts: {inclusion: [1, 2, 4, 8, 16], exclusion: [1, 2, 4]}
  feedback_clicks: 10
  tries: 10
  finetuning: {max_epochs: 3, prompts_for: first}
  people: pointed
  interactive: davis345
  model_for: {people: vit_b, interactive: vit_b}
