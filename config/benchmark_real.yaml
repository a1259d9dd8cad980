# Name this after benchmark.yaml, to test whether the suite ranks models as real images do.
# Pass `--config data_dir=FOLDER`, laid out as docs/data.md shows. The suite, these sets and their
# likes in the suite were fixed before any model was scored on them.
datasets:
  real_vessels:
    kind: folder
    path: drive/DRIVE/training
    masks: 1st_manual
    image_names: "{id}_training.tif"
    mask_names: "{id}_manual1.gif"
    limit: 10
  real_cracks: {kind: crackforest, path: crackforest, limit: 10}
  real_roads:
    kind: folder
    path: aerial_roads/training
    masks: groundtruth
    masks_are: binary
    limit: 10
  real_camouflage: {kind: folder, path: cod10k, images: Image, masks: GT_Object, limit: 10}

leaderboard:
  real:
    real_vessels: dense_branches
    real_cracks: thin_lines
    real_roads: dense_branches
    real_camouflage: low_contrast
