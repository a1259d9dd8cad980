"""Small folders in each data set's documented layout, with its traps."""

import json

import numpy as np
from PIL import Image

HEIGHT, WIDTH = 60, 90
ISHAPE_SUBSETS = ("antenna", "branch", "fence", "hanger", "log", "wire")


def save(path, pixels, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    image = pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)
    image.save(path, **options)
    return path


def noise(seed=0, shape=(HEIGHT, WIDTH)):
    return np.random.default_rng(seed).integers(256, size=(*shape, 3), dtype=np.uint8)


def block(top=10, left=20, height=20, width=30):
    mask = np.zeros((HEIGHT, WIDTH), bool)
    mask[top : top + height, left : left + width] = True
    return mask


def corner(thickness):
    """An L, whose tree-likeness falls as it thickens."""
    return block(5, 25, 40, 40) & ~block(5, 25 + thickness, 40 - thickness, 40)


def grey(mask):
    return mask.astype(np.uint8) * 255


def palette(ids):
    image = Image.fromarray(ids.astype(np.uint8))
    image.putpalette([(index * step) % 256 for index in range(256) for step in (37, 91, 153)])
    return image


def write_retina(root, count=8):
    for number in range(count):
        mask = grey(corner(2 + number))
        mask[50, 10:20] = 60  # The faint fringe that anti-aliasing leaves.
        save(root / f"Data/train/mask/{number}.png", mask)
        save(root / f"Data/train/image/{number}.png", noise(number))
    save(root / "Data/test/mask/0.png", grey(block()))


def write_deepglobe(root, count=2):
    for number in range(count):
        save(root / f"train/{number + 98}_sat.jpg", noise(number))
        save(root / f"train/{number + 98}_mask.png", np.dstack([grey(corner(12 + number))] * 3))
    save(root / "valid/7_sat.jpg", noise())
    (root / "metadata.csv").write_text("image_id,split\n")


def write_brodatz(root, count=4):
    for number in range(1, count + 1):
        save(root / f"Colored Brodatz/D{number}_COLORED.tif", noise(number, (16, 16)))


def write_dis(root, count=2):
    for split in ("DIS-VD", "DIS-TR"):
        for number in range(count):
            stem = f"2#Aircraft#4#Helicopter#{number}_o"
            mask = grey(corner(3 + number))
            mask[55, :5] = 128  # Not above the makers' threshold.
            save(root / f"DIS5K/{split}/im/{stem}.jpg", noise(number))
            save(root / f"DIS5K/{split}/gt/{stem}.png", mask)


def write_ishape(root):
    ids = np.zeros((HEIGHT, WIDTH), np.uint16)
    # Read as 8 bits, the first two would merge.
    ids[corner(4)], ids[block(10, 40, 20, 20)], ids[block(50, 0, 5, 5)] = 1001, 1257, 7
    for subset in ISHAPE_SUBSETS:
        save(root / f"ishape_dataset/{subset}/val/image/0.jpg", noise())
        save(root / f"ishape_dataset/{subset}/val/instance_map/0.png", ids)


def square(left, top, side):
    return [left, top, left + side, top, left + side, top + side, left, top + side]


def write_coco(path, names, annotations, encoding="utf-8"):
    content = {
        "licences": [],
        "categories": [{"id": 1, "name": "animal"}, {"id": 13, "name": "stop sign"}],
        "images": [
            {"id": number, "file_name": name, "height": HEIGHT, "width": WIDTH}
            for number, name in enumerate(names)
        ],
        "annotations": [
            {"id": number, "image_id": 0, "category_id": 1, "area": 9999, **annotation}
            for number, annotation in enumerate(annotations, start=1)
        ],
    }
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content), encoding=encoding)


def write_plittersdorf(root):
    folder = root / "plittersdorf_instance_segmentation_coco"
    with_hole = {"segmentation": [square(10, 10, 30), square(20, 20, 5)]}
    for split, name in (("train", "2021_07_001.jpg"), ("test", "2021_07_002.png")):
        save(folder / "images" / name, noise())
        write_coco(folder / f"{split}.json", [name], [with_hole])
    (folder / "images/2021_07_001.exr").write_bytes(b"disparity")


def write_voc(root):
    voc = root / "VOCdevkit/VOC2012"
    ids = np.zeros((HEIGHT, WIDTH), np.uint8)
    ids[block(8, 28, 24, 34)], ids[block(10, 30, 20, 30)], ids[block(40, 5, 8, 8)] = 255, 1, 2
    save(voc / "JPEGImages/2007_1.jpg", noise())
    save(voc / "JPEGImages/2007_unlabelled.jpg", noise())
    save(voc / "SegmentationObject/2007_1.png", palette(ids))
    (voc / "ImageSets/Segmentation").mkdir(parents=True)
    (voc / "ImageSets/Segmentation/val.txt").write_text("2007_1\r\n2007_absent\r\n")


def write_paper_data(data_dir):
    write_retina(data_dir / "retina_blood_vessel", count=2)
    write_deepglobe(data_dir / "deepglobe_roads", count=1)
    write_brodatz(data_dir / "colored_brodatz")
    write_dis(data_dir / "dis5k")
    write_ishape(data_dir / "ishape")
    write_plittersdorf(data_dir / "plittersdorf")
    write_voc(data_dir / "voc2012")
    return data_dir
