# Every data set that a shipped config or the docs name. The key is its folder in `data_dir`,
# and `holds` is what that folder contains. An entry has `archives` of `mb` megabytes to download,
# or the reason why it is `manual`. The addresses and checksums are those that the makers or other projects
# publish; we haven't downloaded the archives ourselves. Check the licence before you share
# anything made from a data set.

retina_blood_vessel:
  title: Retina Blood Vessel
  credit: Uploaded by Abdallah Wagih. Images and labels are DRIVE's (Staal et al., IEEE TMI 2004).
  licence: Labelled CC0 on Kaggle, though DRIVE itself is for research only.
  page: https://www.kaggle.com/datasets/abdallahwagih/retina-blood-vessel
  holds: Data/train/mask
  manual: Kaggle asks for an account

deepglobe_roads:
  title: DeepGlobe 2018 road extraction
  credit: Demir et al., CVPR Workshops 2018. Imagery by DigitalGlobe.
  licence: The challenge's rules and DigitalGlobe's Internal Use License.
  page: https://www.kaggle.com/datasets/balraj98/deepglobe-road-extraction-dataset
  holds: train
  manual: Kaggle asks for an account

massachusetts_roads:
  title: Massachusetts Roads
  credit: Volodymyr Mnih, PhD thesis, University of Toronto, 2013. Labels from OpenStreetMap.
  licence: None stated.
  page: http://www.cs.toronto.edu/~vmnih/data/
  holds: train/map
  manual: it is served one tile at a time, with no archive

colored_brodatz:
  title: Colored Brodatz
  credit: Safia Abdelmounaime and He Dong-Chen, ISRN Machine Vision 2013. Photos by Phil Brodatz.
  licence: None stated. The photographs are in copyright.
  page: https://multibandtexture.recherche.usherbrooke.ca/colored%20_brodatz.html
  holds: Colored Brodatz
  manual: we know its page, but not its archive's address

dis5k:
  title: DIS5K
  credit: Qin, Dai, Hu, Fan, Shao and Van Gool, ECCV 2022.
  licence: Non-commercial research or education, with no redistribution.
  page: https://github.com/xuebinqin/DIS
  holds: DIS5K/DIS-VD
  manual: its terms come with a form, and the archive is on Google Drive

ishape:
  title: iShape
  credit: Yang, Yan, He, Sun, Huang, Huang and Fan, arXiv 2109.15068.
  licence: CC0.
  page: https://ishape.github.io
  holds: ishape_dataset
  mb: 4500
  archives:
    - url: https://ylshare.oss-cn-shanghai.aliyuncs.com/ishape_dataset.tar
      checksum: md5:2b3bd15e6ec762bbc03dddc5e4bc24df

plittersdorf:
  title: Plittersdorf
  credit: Haucke, Kühl and Steinhage, Sensors 22(23), 2022.
  licence: None found.
  page: https://timm.haucke.xyz/datasets/plittersdorf
  holds: plittersdorf_instance_segmentation_coco
  manual: we know its page, but not its archive's address

voc2012:
  title: PASCAL VOC2012
  credit: Everingham, Van Gool, Williams, Winn and Zisserman.
  licence: Flickr's terms apply to the images. The annotations have no clear licence.
  page: http://host.robots.ox.ac.uk/pascal/VOC/voc2012/
  holds: VOCdevkit/VOC2012
  mb: 2000
  archives:
    - url: https://thor.robots.ox.ac.uk/pascal/VOC/voc2012/VOCtrainval_11-May-2012.tar
      checksum: sha256:e14f763270cf193d0b5f74b169f44157a4b0c6efa708f4dd0ff78ee691763bcb

coco:
  title: COCO 2017 (validation images)
  credit: Lin et al., ECCV 2014.
  licence: CC BY 4.0 for the annotations. Each image has its own Flickr licence.
  page: https://cocodataset.org
  holds: annotations
  mb: 1070
  archives:
    - url: http://images.cocodataset.org/zips/val2017.zip
      checksum: sha256:4f7e2ccb2866ec5041993c9cf2a952bbed69647b115d0f74da7ce8f4bef82f05
    - url: http://images.cocodataset.org/annotations/annotations_trainval2017.zip
      checksum: sha256:113a836d90195ee1f884e704da6304dfaaecff1f023f49b6ca93c4aaae470268

kvasir_seg:
  title: Kvasir-SEG
  credit: Jha et al., MMM 2020, Simula.
  licence: Research and education only, with citation.
  page: https://datasets.simula.no/kvasir-seg/
  holds: Kvasir-SEG
  mb: 46
  archives:
    - url: https://datasets.simula.no/downloads/kvasir-seg.zip
      checksum: sha256:03b30e21d584e04facf49397a2576738fd626815771afbbf788f74a7153478f7

busi:
  title: Breast Ultrasound Images (BUSI)
  credit: Al-Dhabyani, Gomaa, Khaled and Fahmy, Data in Brief 28, 2020.
  licence: None stated. The makers ask to be cited.
  page: https://www.kaggle.com/datasets/aryashah2k/breast-ultrasound-images-dataset
  holds: Dataset_BUSI_with_GT
  manual: the makers' link is reported offline, and Kaggle asks for an account

pointprompt:
  title: PointPrompt
  credit: Quesada, Fowler, Alotaibi, Prabhushankar and AlRegib (OLIVES, Georgia Tech).
  licence: None found for the data. Its images come from other data sets, under their terms.
  page: https://zenodo.org/records/11187949
  holds: Image datasets
  manual: we know its record, but not the addresses of its two archives, which are both needed
