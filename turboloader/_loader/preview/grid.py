"""Draws samples in a grid."""

import colorsys
import math

import numpy as np
import PIL.Image
import PIL.ImageDraw
import PIL.ImageFont

from turboloader._loader.preview.objects import Objects
from turboloader._loader.preview.reading import Panel, Shown

_SIDE = 224
_GAP = 8
_CAPTION_HEIGHT = 18
_PAPER, _INK = (245, 245, 245), (20, 20, 20)


def _class_colour(number: float) -> tuple[float, ...]:
    """Gives neighbouring classes distant hues. 255 and negatives mean "ignore", and are white."""
    if number == 255 or not number >= 0:
        return 1, 1, 1
    return colorsys.hsv_to_rgb(number * 0.381966 % 1, 0.9, 1)


def _picture(panel: Panel, zoom: float) -> PIL.Image.Image:
    pixels = panel.pixels
    if panel.mask is not None:
        numbers, places = np.unique(panel.mask, return_inverse=True)
        colours = 255 * np.array([_class_colour(float(number)) for number in numbers])
        tinted = (pixels + colours[places.reshape(panel.mask.shape)]) / 2
        pixels = np.where(panel.mask[..., None] != 0, tinted, pixels).astype(np.uint8)
    for number, mask in enumerate(() if panel.objects.masks is None else panel.objects.masks):
        pixels, (height, width) = pixels.copy(), mask.shape  # A padded image is larger.
        covered = pixels[:height, :width]
        covered[mask != 0] = (covered[mask != 0] + np.array(_object_colour(number))) // 2
    picture = PIL.Image.fromarray(np.ascontiguousarray(pixels))
    size = (max(round(picture.width * zoom), 1), max(round(picture.height * zoom), 1))
    how = PIL.Image.Resampling
    picture = picture.resize(size, how.NEAREST if zoom > 1 else how.BILINEAR)
    _draw_objects(PIL.ImageDraw.Draw(picture), panel.objects, zoom)
    return picture


def _object_colour(number: int) -> tuple[int, ...]:
    return tuple(round(255 * level) for level in _class_colour(number % 255))


def _draw_objects(pen: PIL.ImageDraw.ImageDraw, objects: Objects, zoom: float) -> None:
    """It leaves out empty boxes, such as those of a pad, and points that are not visible."""
    font = PIL.ImageFont.load_default()
    for number, (left, top, right, bottom) in enumerate((objects.boxes * zoom).tolist()):
        if right > left and bottom > top:
            pen.rectangle((left, top, right, bottom), outline=_object_colour(number), width=2)
            for name in map(_in_latin_1, objects.names[number : number + 1]):
                corner = (max(left, 0) + 1, max(top, 0))
                pen.rectangle(pen.textbbox(corner, name, font), _object_colour(number))
                pen.text(corner, name, _INK, font)
    for number, points in enumerate(objects.points):
        for x, y, *visibility in points.tolist():
            if min(visibility, default=1) > 0 and math.isfinite(x + y):
                around = (x * zoom - 2, y * zoom - 2, x * zoom + 2, y * zoom + 2)
                pen.ellipse(around, _object_colour(number), _PAPER)


def _in_latin_1(text: str) -> str:
    """The font has no other characters."""
    return text.encode("latin-1", "replace").decode("latin-1")


def _row(shown: Shown) -> list[PIL.Image.Image]:
    """Scales the views of a sample together, so that they keep their relative sizes."""
    zoom = _SIDE / max(max(panel.pixels.shape[:2]) for panel in shown.panels)
    return [_picture(panel, zoom) for panel in shown.panels]


def draw(samples: list[Shown]) -> PIL.Image.Image:
    rows = list(map(_row, samples))
    width = max(sum(picture.width + 2 for picture in row) - 2 for row in rows) + _GAP
    height = max(picture.height for row in rows for picture in row) + _CAPTION_HEIGHT + _GAP
    columns = min(math.ceil(math.sqrt(len(samples) * min(height / width, 1))), len(samples))
    size = (columns * width + _GAP, math.ceil(len(samples) / columns) * height + _GAP)
    sheet = PIL.Image.new("RGB", size, _PAPER)
    pen, font = PIL.ImageDraw.Draw(sheet), PIL.ImageFont.load_default()

    for number, (shown, row) in enumerate(zip(samples, rows, strict=True)):
        left, top = _GAP + number % columns * width, _GAP + number // columns * height
        caption = _in_latin_1(shown.caption)
        while len(caption) > 3 and pen.textlength(caption, font) > width - _GAP:
            caption = f"{caption[:-4]}..."
        pen.text((left, top + 2), caption, _INK, font)
        for picture in row:
            sheet.paste(picture, (left, top + _CAPTION_HEIGHT))
            left += picture.width + 2
    return sheet
