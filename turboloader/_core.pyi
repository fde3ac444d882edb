"""The compiled core; see csrc/bindings."""

import enum
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, overload

import numpy as np
from numpy.typing import NDArray

_Pair: TypeAlias = tuple[float, float]

version: str
simd: str
codecs: dict[str, str]

class BadSample(ValueError): ...

def take_errno() -> int: ...
def is_transient_error(code: int) -> bool: ...
def file_version(path: bytes) -> tuple[int, int]: ...
def file_fingerprint(path: bytes) -> int: ...
def openmp_cpus() -> list[int]: ...
def unbind_thread() -> None: ...
def await_threads(seconds: float) -> bool: ...
def derive(key: int, word: int | str) -> int: ...
def sample_keys(key: int, positions: Sequence[int], indices: Sequence[int]) -> list[int]: ...
def replacements(dataset_size: int, sample_key: int) -> list[int]: ...

class Draws:
    def __init__(self, key: int) -> None: ...
    def below(self, count: int) -> int: ...
    def beta(self, alpha: float) -> float: ...

class Permutation:
    def __init__(self, size: int, key: int) -> None: ...
    def take(self, positions: NDArray[np.int64]) -> NDArray[np.int64]: ...

class FloatType(enum.Enum):
    float32 = ...
    float16 = ...
    bfloat16 = ...

class Layout(enum.Enum):
    planar = ...
    interleaved = ...

class Interpolation(enum.Enum):
    nearest = ...
    bilinear = ...
    bicubic = ...
    lanczos = ...
    box = ...
    hamming = ...

class Adjustment(enum.Enum):
    brightness = ...
    contrast = ...
    saturation = ...
    sharpness = ...
    hue = ...
    solarize = ...
    posterize = ...
    autocontrast = ...
    equalize = ...

class MaskHandling(enum.Enum):
    none = ...
    as_stored = ...
    widened = ...
    instances = ...

class PadMode(enum.Enum):
    constant = ...
    edge = ...
    reflect = ...
    symmetric = ...

class Size:
    def __init__(self, width: int, height: int, /) -> None: ...

class Margins:
    def __init__(self, left: int, top: int, right: int, bottom: int, /) -> None: ...

class PerChannel:
    def __init__(self, values: Sequence[float], /) -> None: ...

class Border:
    def __init__(self, mode: PadMode, fill: PerChannel, mask_fill: float, /) -> None: ...

class Normalization:
    def __init__(self, mean: PerChannel, deviation: PerChannel, /) -> None: ...

class Resize:
    def __init__(self, size: Size, interpolation: Interpolation, /) -> None: ...

class ResizeRegion:
    def __init__(
        self,
        size: Size,
        interpolation: Interpolation,
        box: tuple[float, float, float, float],
        vertical_first: bool | None,
        /,
    ) -> None: ...

class ResizeKeepingRatio:
    def __init__(self, shorter: int, max_size: int, interpolation: Interpolation, /) -> None: ...

class CenterCrop:
    def __init__(self, size: Size, /) -> None: ...

class RandomCrop:
    def __init__(
        self, size: Size, padding: Margins, pad_if_needed: bool, border: Border, /
    ) -> None: ...

class RandomResizedCrop:
    def __init__(
        self,
        size: Size,
        scale: tuple[float, float],
        ratio: tuple[float, float],
        interpolation: Interpolation,
        /,
    ) -> None: ...

class RandomFlip:
    def __init__(self, vertical: bool, probability: float, /) -> None: ...

class Pad:
    def __init__(self, padding: Margins, border: Border, /) -> None: ...

class RandomShortestSize:
    def __init__(
        self, sides: Sequence[int], max_size: int, interpolation: Interpolation, /
    ) -> None: ...

class ScaleJitter:
    def __init__(self, target: Size, scale: _Pair, interpolation: Interpolation, /) -> None: ...

class LetterBox:
    def __init__(
        self, fit: Size, size: Size, anchor: _Pair, interpolation: Interpolation, border: Border, /
    ) -> None: ...

class RandomZoomOut:
    def __init__(self, zoom: _Pair, border: Border, /) -> None: ...

class RandomIoUCrop:
    def __init__(
        self, scale: _Pair, ratio: _Pair, least_overlaps: Sequence[float], trials: int, /
    ) -> None: ...

class SanitizeBoxes:
    def __init__(self, min_size: float, min_area: float, /) -> None: ...

class ClampBoxes: ...

class PermuteColors:
    def __init__(self, order: Sequence[int], /) -> None: ...

class GridMask:
    def __init__(self, least: int, most: int, kept: float, value: PerChannel, /) -> None: ...

class RandomResize:
    def __init__(self, shortest: int, limit: int, interpolation: Interpolation, /) -> None: ...

class RandomRotation:
    def __init__(
        self,
        degrees: _Pair,
        expand: bool,
        center: _Pair | None,
        interpolation: Interpolation,
        border: Border,
        /,
    ) -> None: ...

class RandomAffine:
    def __init__(
        self,
        degrees: _Pair,
        translate: _Pair,
        scale: _Pair,
        shear_x: _Pair,
        shear_y: _Pair,
        center: _Pair | None,
        interpolation: Interpolation,
        border: Border,
        /,
    ) -> None: ...

class RandomPerspective:
    def __init__(
        self, distortion: float, interpolation: Interpolation, border: Border, /
    ) -> None: ...

class ExactWarp:
    def __init__(
        self, map: Sequence[float], size: Size, interpolation: Interpolation, border: Border, /
    ) -> None: ...

class Shear:
    def __init__(self, slope: _Pair, interpolation: Interpolation, border: Border, /) -> None: ...

class Shift:
    def __init__(self, distance: _Pair, is_share: bool, border: Border, /) -> None: ...

class Adjust:
    def __init__(self, what: Adjustment, amount: _Pair, /) -> None: ...

class MapLevels:
    def __init__(self, table: Sequence[int], /) -> None: ...

class Grayscale:
    def __init__(self, channels: int, /) -> None: ...

class GaussianBlur:
    def __init__(self, kernel: Size, sigma: _Pair, /) -> None: ...

class GaussianNoise:
    def __init__(self, mean: float, sigma: float, clip: bool, /) -> None: ...

class RandomErase:
    def __init__(self, scale: _Pair, ratio: _Pair, value: PerChannel | None, /) -> None: ...

class Choice:
    def __init__(self, branches: Sequence[Sequence[Any]], weights: Sequence[float], /) -> None: ...
    def pick(self, key: int, /) -> tuple[int, int]: ...

class Shuffle:
    def __init__(self, branches: Sequence[Sequence[Any]], /) -> None: ...

class BeginView:
    def __init__(self, number: int, /) -> None: ...
    def own(self, key: int, /) -> int: ...

class ToTensor: ...

class Normalize:
    def __init__(self, normalization: Normalization, /) -> None: ...

class Pipeline:
    def __init__(
        self,
        steps: Sequence[Any],
        float_type: FloatType,
        layout: Layout,
        first_random_step: int,
        masks: MaskHandling,
    ) -> None: ...
    @property
    def random_steps(self) -> int: ...
    def apply(self, image: NDArray[Any], has_alpha: bool, key: int) -> NDArray[Any]: ...

class ColumnReader:
    def __len__(self) -> int: ...

class FileList(ColumnReader):
    def __init__(self, base: bytes, prefix: bytes, names: bytes) -> None: ...
    def path(self, index: int) -> bytes: ...
    def select(self, indices: NDArray[np.int64]) -> FileList: ...

class FilePaths(ColumnReader):
    def __init__(self, files: FileList) -> None: ...

class Selection:
    @overload
    def __init__(self, table: NDArray[np.int64]) -> None: ...
    @overload
    def __init__(self, first: int, count: int) -> None: ...

class Selected(ColumnReader):
    def __init__(self, reader: ColumnReader, selection: Selection) -> None: ...

class Chained(ColumnReader):
    def __init__(self, parts: Sequence[ColumnReader]) -> None: ...

class Converted(ColumnReader):
    def __init__(
        self, reader: ColumnReader, dtype: str | None, big_endian: bool, shape: Sequence[int] | None
    ) -> None: ...

class CodePoints(ColumnReader):
    def __init__(self, reader: ColumnReader, big_endian: bool) -> None: ...

class Indices(ColumnReader):
    def __init__(self, size: int) -> None: ...

class FallbackReader(ColumnReader):
    def __init__(
        self, size: int, read: Callable[[int], bytes | NDArray[Any]], is_fallback: bool = True
    ) -> None: ...

class FileRef:
    @overload
    def __init__(self, path: bytes) -> None: ...
    @overload
    def __init__(self, path: bytes, version: tuple[int, int], fingerprint: int) -> None: ...

class ByteRangeReader(ColumnReader):
    def __init__(
        self, files: Sequence[FileRef], codecs: Sequence[str | None], table: NDArray[np.int64]
    ) -> None: ...

class ZipMemberReader(ColumnReader):
    def __init__(self, file: FileRef, table: NDArray[np.int64]) -> None: ...

class WithBadSamples(ColumnReader):
    def __init__(
        self, reader: ColumnReader, bad: NDArray[np.int64], causes: Sequence[str]
    ) -> None: ...

class NpyReader(ColumnReader):
    def __init__(self, files: ColumnReader) -> None: ...

class ParquetCompression(enum.Enum):
    UNCOMPRESSED = 0
    SNAPPY = 1
    GZIP = 2
    ZSTD = 3

def crc32c(data: bytes) -> int: ...
def index_parquet(
    file: FileRef, chunks: Sequence[tuple[int, int, int, ParquetCompression]], max_definition: int
) -> bytes: ...

class ParquetReader(ColumnReader):
    def __init__(self, file: FileRef, index: bytes) -> None: ...
    def pages_of_rows(self) -> tuple[NDArray[np.int64], NDArray[np.uint32]]: ...

class MemoryRanges(ColumnReader):
    def __init__(self, buffers: list[NDArray[Any]], table: NDArray[np.int64]) -> None: ...

class RowGroupReader(ColumnReader):
    def __init__(
        self, rows: Sequence[int], id: int, decode: Callable[[int], NDArray[np.uint8]]
    ) -> None: ...

class Unpacking:
    def __init__(
        self, dtype: str, scale: float | None, offset: float | None, missing: Sequence[float]
    ) -> None: ...

class GridLayout:
    def __init__(
        self,
        dtype: str,
        big_endian: bool,
        shape: Sequence[int],
        chunk_shape: Sequence[int],
        first_item: int,
        strides: Sequence[int],
        chunk_bytes: int,
        fill: bytes,
        unpacking: Unpacking | None,
        id: int,
    ) -> None: ...

class ZarrSharding:
    def __init__(
        self, chunks: Sequence[int], index_at_start: bool, big_endian: bool, has_checksum: bool
    ) -> None: ...

class ZarrKeys:
    def __init__(self, prefix: bytes, separator: str, rank: int, metadata_path: bytes) -> None: ...
    def refuse_broken_link(self, file: Sequence[int]) -> None: ...

class Grid: ...

class MemoryGrid(Grid):
    def __init__(self, layout: GridLayout, array: NDArray[Any]) -> None: ...

class FallbackGrid(Grid):
    def __init__(self, layout: GridLayout, decode: Callable[[list[int]], NDArray[Any]]) -> None: ...

class TableGrid(Grid):
    def __init__(
        self,
        layout: GridLayout,
        codecs: Sequence[tuple[str, int]],
        file: FileRef,
        table: NDArray[np.uint64],
    ) -> None: ...

class ZarrGrid(Grid):
    def __init__(
        self,
        layout: GridLayout,
        codecs: Sequence[tuple[str, int]],
        keys: ZarrKeys,
        sharding: ZarrSharding | None,
    ) -> None: ...

class Windowing(ColumnReader):
    def __init__(
        self,
        grids: Sequence[Grid],
        window: Sequence[int],
        stride: Sequence[int],
        counts: Sequence[int],
        first_row: int,
        single_rows: bool,
        reuse: bool,
    ) -> None: ...

class HeapReader(ColumnReader):
    def __init__(
        self,
        references: ColumnReader,
        file: FileRef,
        base: int,
        address_bytes: int,
        length_bytes: int,
        dtype: str,
        big_endian: bool,
        is_text: bool,
    ) -> None: ...

def cached_index(folder: bytes, kind: str, path: bytes, build: Callable[[], bytes]) -> bytes: ...
def record_format(path: bytes) -> str | None: ...

class IndexingProgress:
    bytes: int
    def __init__(self) -> None: ...
    def cancel(self) -> None: ...

class Shard:
    @property
    def version(self) -> tuple[int, int]: ...
    @property
    def digest(self) -> int: ...
    compression: str
    def __init__(
        self, path: bytes, format: str, cache_folder: bytes, progress: IndexingProgress
    ) -> None: ...
    def __len__(self) -> int: ...
    def offset(self, record: int) -> int: ...
    def span_starts(self) -> NDArray[np.uint64]: ...
    summarised: int
    def take_summary(self) -> bytes: ...

class Records:
    def __init__(self, shards: Sequence[Shard]) -> None: ...

class FeatureKind(enum.Enum):
    bytes = 1
    float32 = 2
    int64 = 3

class FeatureForm(enum.Enum):
    single = ...
    array = ...
    message = ...

def parse_feature(message: bytes, kind: FeatureKind, is_sequence: bool) -> Any: ...
def read_features(summary: bytes) -> tuple[int, list[tuple[bytes, bool, int, int, int, int]]]: ...

class SerializedTensors(ColumnReader):
    def __init__(self, reader: ColumnReader) -> None: ...

class Payloads(ColumnReader):
    def __init__(self, records: Records, check_crc: bool) -> None: ...

class FeatureReader(ColumnReader):
    def __init__(
        self,
        records: Records,
        check_crc: bool,
        name: bytes,
        is_sequence: bool,
        kind: FeatureKind,
        form: FeatureForm,
        may_be_absent: bool,
    ) -> None: ...

class MemberForm(enum.Enum):
    bytes = ...
    text = ...
    json = ...
    integer = ...
    npy = ...

integer_endings: list[str]

class MemberSummary:
    hole: int | None
    list_of_record: NDArray[np.uint32]
    sample_of_record: NDArray[np.uint32]
    links: NDArray[np.uint64]
    lists: list[bytes]
    non_integers: dict[bytes, int]
    def __init__(self, stored: bytes) -> None: ...

class MemberRequest:
    def __init__(self, suffix: bytes, form: MemberForm, gzipped: bool) -> None: ...

class MemberReader(ColumnReader):
    def __init__(
        self, records: Records, choices: Sequence[MemberRequest], links: NDArray[np.uint64]
    ) -> None: ...

def png_samples(data: bytes) -> NDArray[Any]: ...
def index_jpeg(data: bytes, indexes: DiskCache | None) -> bool: ...
def transform_jpeg(
    data: bytes, mode: ColorMode, pipeline: Pipeline, indexes: DiskCache | None, out: NDArray[Any]
) -> bool: ...
def transform_pixels(image: NDArray[np.uint8], pipeline: Pipeline, out: NDArray[Any]) -> None: ...
def box_blur(
    image: NDArray[np.uint8], radius_x: float, radius_y: float, passes: int = 1
) -> NDArray[np.uint8]: ...
def gaussian_blur(
    image: NDArray[np.uint8], sigma_x: float, sigma_y: float
) -> NDArray[np.uint8]: ...
def normalize_planes(
    planes: NDArray[np.float32],
    mean: Sequence[float],
    deviation: Sequence[float],
    out: NDArray[np.float32],
) -> None: ...

class ColorMode(enum.Enum):
    other = ...
    L = ...
    RGB = ...
    RGBA = ...
    classes = ...

class ReadOptions:
    def __init__(self, max_bytes: int, cache_bytes: int, read_ahead: int) -> None: ...
    def with_key(self, key: int) -> ReadOptions: ...

class Episodes:
    def __init__(self, spans: NDArray[np.int64], before: int, after: int) -> None: ...

class Offsets:
    def __init__(self, each: Sequence[int], make_axis: bool) -> None: ...

class AtOffsets(ColumnReader):
    def __init__(
        self, rows: ColumnReader, episodes: Episodes, offsets: Offsets, pad: NDArray[Any] | None
    ) -> None: ...

class OutsideEpisode(ColumnReader):
    def __init__(self, episodes: Episodes, offsets: Offsets) -> None: ...

class Volume:
    def __init__(self, shape: Sequence[int], classes: Sequence[NDArray[np.int64]]) -> None: ...

class PatchSampler:
    def __init__(
        self,
        volumes: Sequence[Volume],
        shape: Sequence[int],
        per_volume: int,
        foreground: float,
        flips: Sequence[int],
        turn: tuple[int, int] | None,
    ) -> None: ...

class Patches(ColumnReader):
    def __init__(
        self, volumes: ColumnReader, sampler: PatchSampler, pad: NDArray[Any] | None
    ) -> None: ...

class Indexed(ColumnReader):
    def __init__(
        self, reader: ColumnReader, indices: Sequence[int | slice | Sequence[int]]
    ) -> None: ...

class Stacked(ColumnReader):
    def __init__(
        self, members: Sequence[tuple[ColumnReader, str]], leading: int, trailing: int
    ) -> None: ...

class Mixture:
    def __init__(self, sources: NDArray[np.int64], key: int | None, epoch: int) -> None: ...
    def take(self, slots: NDArray[np.int64]) -> NDArray[np.int64]: ...

class CsrGrid(Grid):
    def __init__(
        self, layout: GridLayout, values: Grid, columns: Grid, row_starts: Grid
    ) -> None: ...

class RecordRanges(ColumnReader):
    def __init__(self, records: Records, table: NDArray[np.int64]) -> None: ...

def scan_features(
    records: Records,
    check_crc: bool,
    first: int,
    count: int,
    names: Sequence[tuple[bytes, bool]],
    options: ReadOptions,
) -> list[tuple[NDArray[np.int64], NDArray[np.int64]]]: ...

class Field:
    def load(self, index: int, options: ReadOptions) -> Any: ...

key_row_bytes: int

class CacheIndex:
    def __init__(self, folder: bytes) -> None: ...

class DiskCache:
    has_room: bool
    kept: int
    def __init__(
        self, cache_index: CacheIndex, max_bytes: int, since_ns: int, of_copies: bool = False
    ) -> None: ...

class CacheBudget:
    def __init__(self, bytes: int) -> None: ...

class SampleCache:
    def __init__(self, budget: CacheBudget, samples: int) -> None: ...

class PlainField(Field):
    def __init__(self, reader: ColumnReader, cache: SampleCache | None = None) -> None: ...

class NumbersField(Field):
    def __init__(
        self, reader: ColumnReader, steps: Sequence[Normalization], axis: int, float_type: FloatType
    ) -> None: ...

class NextViewField(Field): ...
class PixelField(Field): ...

class ArrayImageField(PixelField):
    def __init__(
        self,
        reader: ColumnReader,
        layout: Layout,
        mode: ColorMode,
        pipelines: Sequence[Pipeline],
        cache: SampleCache | None,
        is_transposed: bool,
        has_frames: bool,
    ) -> None: ...

class ImageField(PixelField):
    def __init__(
        self,
        reader: ColumnReader,
        pipelines: Sequence[Pipeline],
        mode: ColorMode,
        max_bytes: int,
        fallback: Callable[[bytes], NDArray[Any] | str],
        cache: SampleCache | None,
        jpeg_indexes: DiskCache | None = None,
        has_alpha: bool = False,
        exif: bool = False,
        draft: bool = False,
        may_stay_coded: bool = False,
        max_pixels: float | None = None,
        as_pillow: bool = False,
        has_frames: bool = False,
    ) -> None: ...

class BoxFormat(enum.Enum):
    xyxy = ...
    xywh = ...
    cxcywh = ...
    yxyx = ...

class SegmentationRecord(enum.IntEnum):
    object = ...
    polygon = ...
    runs = ...
    coded_runs = ...

def polygon_records(json: bytes) -> bytes: ...

class Coordinates:
    def __init__(self, readers: Sequence[ColumnReader], is_normalized: bool) -> None: ...

class StoredBoxes:
    def __init__(self, coordinates: Coordinates, format: BoxFormat) -> None: ...

class Mosaic:
    def __init__(
        self, probability: float, scale: float, whole: LetterBox, dataset_size: int
    ) -> None: ...

class JointPipeline:
    def __init__(
        self,
        steps: Pipeline,
        mosaic: Mosaic | None,
        after: Pipeline,
        boxes: StoredBoxes | None,
        image: Field | None,
        expected_sizes: ColumnReader | None,
    ) -> None: ...

class JointPixelField(Field):
    def __init__(
        self, pixels: PixelField, joint: JointPipeline, after: Sequence[Pipeline]
    ) -> None: ...

class BoxesField(Field):
    def __init__(self, joint: JointPipeline, format: BoxFormat) -> None: ...

class KeypointsField(Field):
    def __init__(
        self,
        joint: JointPipeline,
        stored: Coordinates,
        flip_order: Sequence[int],
        shape: Sequence[int],
        is_point_per_box: bool,
    ) -> None: ...

class LabelsField(Field):
    def __init__(self, joint: JointPipeline, reader: ColumnReader) -> None: ...

class ObjectIdsField(Field):
    def __init__(self, joint: JointPipeline) -> None: ...

class InstanceMasksField(Field):
    def __init__(self, joint: JointPipeline, reader: ColumnReader) -> None: ...

class TailField(Field):
    def __init__(
        self,
        head: Field,
        between: Callable[[NDArray[Any], int], tuple[NDArray[Any], bool]],
        tail: Pipeline,
    ) -> None: ...

class BatchUploads:
    spec: tuple[str, tuple[int, ...]]
    unequal: list[tuple[int, tuple[str, tuple[int, ...]]]]  # Each is an offset and a spec.
    # Each is (staging buffer, scratch bytes, launches of (file, kernel, blocks, threads, list)).
    uploads: list[tuple[NDArray[np.uint8], int, list[tuple[str, str, int, int, int]]]]

class OnError(enum.Enum):  # Also "raise", which is no identifier.
    skip = ...
    replace = ...

class BufferPool:
    def __init__(self, max_idle: int) -> None: ...

class ForeignPool(BufferPool):
    def __init__(
        self, max_idle: int, allocate: Callable[[int], NDArray[np.uint8]], least_bytes: int
    ) -> None: ...

class Output:
    def __init__(
        self,
        field: Field,
        rng_id: int,
        pool: BufferPool | None,
        callback: Callable[[NDArray[Any], int], Any] | None,
        pad: NDArray[Any] | None,
        is_aligned: bool = False,
        is_on_gpu: bool = False,
        sample_pool: BufferPool | None = None,
    ) -> None: ...

class Fetch:
    @staticmethod
    def version(path: bytes) -> Fetch: ...
    @staticmethod
    def whole(path: bytes, listing: str = "") -> Fetch: ...
    @staticmethod
    def range(path: bytes, version: tuple[int, int], offset: int, size: int) -> Fetch: ...

class Failure:
    def __init__(self, why: str, code: int, is_transient: bool = False) -> None: ...
    @property
    def why(self) -> str: ...
    @property
    def code(self) -> int: ...

class ConnectionOptions:
    def __init__(
        self,
        proxy: str | None,
        uses_netrc: bool,
        verifies_certificate: bool,
        verifies_host: bool,
        ca_file: str,
        ca_folder: str,
        certificate_file: str,
        key_file: str,
        connect_timeout: float,
        read_timeout: float,
    ) -> None: ...

class Signer:
    def __init__(self, key: str, secret: str, region: str, service: str) -> None: ...

class Endpoint:
    def __init__(
        self,
        connection: ConnectionOptions,
        headers: dict[str, str],
        url: str = "",
        quotes_slashes: bool = False,
        redirects: bool = False,
        max_redirects: int = 10,
        region: str = "",
        object_headers: dict[str, str] = ...,
        object_query: str = "",
        signer: Signer | None = None,
    ) -> None: ...

class HttpClient:
    def __init__(
        self,
        max_in_flight: int,
        pauses: Sequence[float],
        patience: float,
        was_reached: bool,
        renewal: float,
        find_endpoint: Callable[[bytes, str, bool], Endpoint | Failure],
        report_waiting: Callable[[str], None],
    ) -> None: ...
    def fetch(
        self, fetches: Sequence[Fetch], tolerated: int | None = None
    ) -> list[Failure | tuple[bytes, tuple[int, int], bool] | None]: ...
    def add_address(self, name: bytes, address: str) -> None: ...
    def address_of(self, name: bytes) -> str: ...
    def expect_gzip_in(self, folder: bytes) -> None: ...

def set_stores(find: Callable[[str], tuple[HttpClient, DiskCache | None, int, int]]) -> None: ...

class ReadAhead:
    def __init__(
        self, outputs: Sequence[Output], read_options: ReadOptions, max_bytes: int
    ) -> None: ...
    def submit(self, batch: int, indices: NDArray[np.int64]) -> None: ...
    def release_before(self, batch: int) -> None: ...
    def stop(self) -> None: ...

class Fault:
    index: int
    output: int
    cause: str

class Costs:
    counts: dict[str, int]
    seconds: dict[str, float]

class BatchResult:
    indices: NDArray[np.int64]
    keys: list[int]
    faults: list[Fault]
    fatal_fault: Fault | None
    costs: Costs
    read_slowness: float
    def raise_if_failed(self) -> None: ...
    def take_outputs(self) -> list[Any]: ...

class Engine:
    def __init__(
        self,
        outputs: Sequence[Output],
        dataset_size: int,
        key: int,
        on_error: OnError,
        read_options: ReadOptions,
        workers: int,
        depth: int,
        source_ends: Sequence[int],
    ) -> None: ...
    def submit(self, indices: NDArray[np.int64], positions: NDArray[np.int64]) -> None: ...
    def next(self, seconds: float) -> BatchResult | None: ...
    def stop(self) -> None: ...

class MediaFile:
    @property
    def size(self) -> int: ...
    @property
    def path(self) -> bytes: ...
    @property
    def version(self) -> int: ...
    def read(self, offset: int, count: int) -> bytes: ...

class DecodedFiles(ColumnReader):
    def __init__(
        self,
        files: ColumnReader,
        decode: Callable[[MediaFile, int, int, float], NDArray[Any]],
        rows: NDArray[np.int64] | None = None,
    ) -> None: ...

class PcmCrop:
    skipped: int
    @property
    def count(self) -> int: ...
    def add(self, frames: int, planes: Sequence[Any], are_floats: bool, bytes: int) -> None: ...

class Decoder:
    def __init__(self, codec: str, options: dict[str, str], extradata: bytes) -> None: ...

class Ffmpeg:
    @staticmethod
    def load(library: bytes) -> Ffmpeg | None: ...
    def decode_pictures(
        self,
        decoder: Decoder,
        packets: Sequence[bytes | memoryview],
        wanted: Sequence[int],
        skips_others: bool,
        colorspace: int,
        color_range: int,
    ) -> NDArray[np.uint8] | None: ...
    def decode_sound(
        self, decoder: Decoder, packets: Sequence[bytes | memoryview], first: int, crop: PcmCrop
    ) -> None: ...

class SoundStep: ...

class Resample(SoundStep):
    def __init__(
        self,
        from_rate: int,
        to_rate: int,
        zero_crossings: int,
        rolloff: float,
        kaiser_beta: float | None,
    ) -> None: ...

class MelSpectrogram(SoundStep):
    def __init__(
        self,
        window: Sequence[float],
        hop: int,
        zeros: int,
        centring: PadMode | None,
        power: float,
        bands: Sequence[tuple[int, Sequence[float]]],
    ) -> None: ...

class AmplitudeToDB(SoundStep):
    def __init__(self, multiplier: float, top_db: float | None) -> None: ...

class Masking(SoundStep):
    def __init__(
        self, is_of_time: bool, longest: int, largest_share: float, is_by_channel: bool
    ) -> None: ...

def transform_sound(steps: Sequence[SoundStep], signal: NDArray[Any], key: int) -> NDArray[Any]: ...

class AudioStart(enum.Enum):
    random = ...
    center = ...
    given = ...

class StoredRates:
    def __init__(self, samples: int) -> None: ...
    def __getitem__(self, index: int) -> int: ...

class AudioField(Field):
    def __init__(
        self,
        files: ColumnReader,
        rate: int | None,
        seconds: float | None,
        start: AudioStart,
        start_seconds: float,
        mono: bool,
        pad: float | None,
        seen: StoredRates | None,
        open_other: Callable[[MediaFile, int], tuple[int, int, int, Any]],
        steps: Sequence[SoundStep],
    ) -> None: ...
