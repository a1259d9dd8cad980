# Reading, measuring, statistics and plots: everything that needs no network's weights.
# Versions come from pyproject.toml, through pin.py.
channels:
  - conda-forge
dependencies:
  - python=3.11
  - pip
  - pip:
      - albumentations==2.0.8
      - imagecodecs==2026.3.6
      - jinja2==3.1.6
      - matplotlib==3.11.2
      - numpy==2.4.6
      - opencv-python-headless==5.0.0.93
      - pandas==3.1.2
      - pillow==13.0.0
      - pyarrow==27.0.0
      - pycocotools==2.0.11
      - pyyaml==6.0.5
      - scikit-image==0.26.0
      - scikit-learn==1.9.1
      - scipy==1.17.1
      - tifffile==2026.3.3
      - tqdm==4.70.2
