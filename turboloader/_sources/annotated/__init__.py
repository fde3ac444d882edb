"""Datasets of images with annotated objects, in the formats of COCO and YOLO."""
