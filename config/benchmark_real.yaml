# Name this after benchmark.yaml, to test whether the suite ranks models as real images do.
# Pass `--config data_dir=FOLDER`, laid out as docs/data.md shows. The suite, these sets and their
# likes in the suite were fixed before any model ran here.
datasets:
  vessels_10:
    kind: folder
    path: drive/DRIVE/training
    masks: 1st_manual
    image_names: "{id}_training.tif"
    mask_names: "{id}_manual1.gif"
    limit: 10
  cracks_10: {kind: crackforest, path: crackforest, limit: 10}
  roads_10:
    kind: folder
    path: aerial_roads/training
    masks: groundtruth
    masks_are: binary
    limit: 10
  camouflage_10: {kind: folder, path: cod10k, images: Image, masks: GT_Object, limit: 10}

leaderboard:
  real:
    vessels_10: dense_branches
    cracks_10: thin_lines
    roads_10: dense_branches
    camouflage_10: low_contrast
