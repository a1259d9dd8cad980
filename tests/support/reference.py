from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image


def reference_rows(name):
    return pd.read_csv(Path(__file__).parents[1] / "reference" / name).to_dict("records")


def read_reference_mask(path):
    return np.asarray(Image.open(path).convert("L")) > 127
