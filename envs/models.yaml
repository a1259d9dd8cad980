# Rules that load a network. Through pip, since conda's CUDA builds of these don't solve.
# Versions come from pyproject.toml, through pin.py.
channels:
  - conda-forge
dependencies:
  - python=3.11
  - pip
  - pip:
      - accelerate==1.16.0
      - diffusers==0.43.0
      - huggingface-hub==2.8.0
      - imagecodecs==2026.3.6
      - numpy==2.4.6
      - opencv-python-headless==5.0.0.93
      - openvino==2026.5.1
      - pandas==3.1.2
      - pillow==13.0.0
      - pyarrow==27.0.0
      - pycocotools==2.0.11
      - safetensors==0.8.0
      - scikit-image==0.26.0
      - scikit-learn==1.9.1
      - scipy==1.17.1
      - segment-anything==1.0
      - tifffile==2026.3.3
      - torch==2.14.1
      - torchvision==0.29.1
      - tqdm==4.70.2
      - transformers==5.27.1
