"""A new kind of field needs only its own classes, and the public examples run."""

import dataclasses
import inspect
import re

import numpy as np
import pytest

from turboloader import Array, Arrays, Boxes, Image, Index, Keypoints, Loader, Mask
from turboloader import transforms as T
from turboloader._fields.base import BaseField, FieldReader
from turboloader._fields.output import Output


@dataclasses.dataclass(frozen=True)
class Doubled(BaseField):
    name: str

    def _reader(self, columns):
        return DoubledReader(Array(self.name)._reader(columns))


@dataclasses.dataclass
class DoubledReader(FieldReader):
    inner: FieldReader

    def load(self, *arguments):
        return 2 * self.inner.load(*arguments)

    def output(self, transform):
        return DoubledOutput(self.inner.output(transform))


class DoubledOutput(Output):
    def __init__(self, inner):
        self.inner = inner

    def core_output(self, pool, options):
        return self.inner.core_output(pool, options)

    def finish(self, values, indices):
        return 2 * self.inner.finish(values, indices)


def test_a_kind_that_the_package_does_not_know_is_read_beside_images():
    images = np.zeros((6, 8, 8, 3), np.uint8)
    source = Arrays(x=images, y=np.arange(6), fields=[Image("x"), Doubled("y")]).subset([5, 1, 2])
    assert source[0][1] == 10
    [(crops, doubled)] = Loader(source, 3, transform=T.RandomCrop(4), output="numpy")
    assert crops.shape == (3, 3, 4, 4)
    assert doubled.tolist() == [10, 2, 4]


@pytest.mark.parametrize(
    "public", [Array, Boxes, Image, Index, Keypoints, Mask, *(vars(T)[x] for x in T.__all__)]
)
def test_the_example_in_a_docstring_runs(public):
    [code] = re.findall(r"```python\n(.*?)```", inspect.getdoc(public), re.DOTALL)
    exec(inspect.cleandoc("\n" + code), {})
