# The leaderboard: every SAM on a fixed suite of generated images, with no data to fetch.
# docs/leaderboard.md shows how to enter a model of your own.
results_dir: results/benchmark_run
# The results of the seven SAMs. To compute them again, pass `--config baselines=`.
baselines: results/benchmark/bundle.zip

models:
  vit_b: {weights: facebook/sam-vit-base, revision: 70c1a07f894ebb5b307fd9eaaee97b9dfc16068f}
  vit_l: {weights: facebook/sam-vit-large, revision: 6851e0441005b0fb96f2cc4dfac472f3d1b14af1}
  vit_h: {weights: facebook/sam-vit-huge, revision: 87aecf0df4ce6b30cd7de76e87673c49644bdf67}
  sam2_tiny:
    weights: facebook/sam2.1-hiera-tiny
    revision: de431c4043854a71d8101e17995dfe596bf101a5
  sam2_small:
    weights: facebook/sam2.1-hiera-small
    revision: ee5bba1d82bb8749febdf90f45e84b687142ba03
  sam2_base_plus:
    weights: facebook/sam2.1-hiera-base-plus
    revision: b7320756a13354e7530a63935656d35b2f91a290
  sam2_large:
    weights: facebook/sam2.1-hiera-large
    revision: 665f8e2ad61cf5f53d65644ff27c8ee525124610

datasets:
  suite: {kind: benchmark_suite, version: 1}

limits:
  models: [vit_b, sam2_tiny, sam2_small, sam2_base_plus, sam2_large, vit_l, vit_h]

leaderboard:
  suite: suite
