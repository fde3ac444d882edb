"""The same scenes, as a COCO and as a YOLO dataset."""

import pytest
from annotated import write_coco, write_yolo
from sample_scenes import SCENES


@pytest.fixture(scope="module")
def coco(tmp_path_factory):
    return write_coco(tmp_path_factory.mktemp("coco"), SCENES)


@pytest.fixture
def yolo(tmp_path):
    return write_yolo(tmp_path, SCENES)
