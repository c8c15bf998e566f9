"""Arrays in and out, through DLPack."""

import ctypes
import gc
import weakref

import kerf
import ml_dtypes
import numpy as np
import pytest
import torch


def wrap(array):
    return kerf.Tensor(kerf.LogicalTensor(0), kerf.Engine(), array)


@pytest.mark.parametrize(
    ("dtype", "name"),
    [
        ("f32", "float32"),
        ("bf16", "bfloat16"),
        ("f16", "float16"),
        ("s8", "int8"),
        ("u8", "uint8"),
        ("s32", "int32"),
        ("s64", "int64"),
        ("boolean", "bool"),
        ("f8_e5m2", "float8_e5m2"),
        ("f8_e4m3", "float8_e4m3fn"),
    ],
)
def test_each_type_crosses_between_the_libraries_without_a_copy(dtype, name):
    source = torch.arange(8.0).reshape(2, 4).to(getattr(torch, name)).T[1:]
    tensor = wrap(source)
    assert tensor.logical == kerf.LogicalTensor(0, dtype, [3, 2], [1, 4])
    array = tensor.numpy()
    assert array.dtype == np.dtype(getattr(ml_dtypes, name, name))
    assert array.astype("f").tolist() == source.float().tolist()
    for theirs in (source.dtype, array.dtype, array.dtype.type):
        assert kerf.LogicalTensor(0, theirs).dtype == dtype
    back = torch.from_dlpack(wrap(array))
    assert (back.data_ptr(), back.stride(), back.dtype) == (source.data_ptr(), (1, 4), source.dtype)


def test_a_tensor_wraps_an_address(cpu):
    first, second = np.float32([1, 2]), np.float32([3, 4])
    tensor = kerf.Tensor.from_address(kerf.LogicalTensor(0, "f32", [2]), cpu, first.ctypes.data)
    assert tensor.numpy().tolist() == [1, 2]
    tensor.set_address(second.ctypes.data)
    assert tensor.numpy().tolist() == [3, 4]


def test_inputs_of_any_layout_give_arrays_of_their_library(layer, normal):
    model = layer.compile()
    wide = normal(6, 6)
    for x in (wide[:, ::2], wide.T[1:4].T, np.broadcast_to(wide[0, :3], (5, 3)), wide[:0, :3]):
        assert type(model(x)) is np.ndarray
        layer.check(model(x), x)
    x = torch.nn.Parameter(torch.from_numpy(wide)[2:, 3:])
    assert type(model(x)) is torch.Tensor
    layer.check(model(x).numpy(), wide[2:, 3:])
    assert type(model(wrap(wide[:, :3]))) is kerf.Tensor


@pytest.mark.parametrize(
    ("error", "words", "x"),
    [
        (kerf.InvalidDataTypeError, "float64", np.ones((2, 3))),
        (kerf.InvalidDataTypeError, "int32", torch.ones(2, 3, dtype=torch.int32)),
        (kerf.InvalidShapeError, r"\[2, 4\]", np.ones((2, 4), "f")),
        (kerf.InvalidShapeError, "negative strides", np.ones((2, 3), "f")[::-1]),
        (kerf.InvalidArgumentError, "DLPack", np.ones((2, 3), ">f4")),
        (kerf.InvalidArgumentError, "align", np.zeros(25, "B")[1:].view("f").reshape(2, 3)),
        (kerf.InvalidArgumentError, "list", [[1.0, 2.0, 3.0]]),
        (kerf.InvalidArgumentError, "mask", np.ma.masked_all((2, 3), "f")),
        (kerf.InvalidArgumentError, "shared", torch.ones(2, 3).to_sparse()),
        (kerf.InvalidArgumentError, "shared", torch.ones(2, 3, device="meta")),
        (kerf.InvalidArgumentError, "sign", torch._neg_view(torch.ones(2, 3))),
    ],
)
def test_an_array_that_does_not_fit_is_refused(layer, error, words, x):
    model = layer.compile()
    model(np.ones((2, 3), "f"))
    with pytest.raises(error, match=words):
        model(x)


def test_an_exact_executable_refuses_other_strides(cpu, normal):
    g = kerf.Graph()
    x = g.input("f32", [3, 3])
    y = g.add("Abs", [x])
    model, compiled = kerf.Executable(g), g.partition(cpu)[0].compile(cpu)
    dense, transposed = normal(3, 3), normal(3, 3).T
    with pytest.raises(kerf.InvalidShapeError, match="strides"):
        model(transposed)
    for run in (model.run, compiled.execute):
        with pytest.raises(kerf.InvalidShapeError, match="strides"):
            run(cpu.stream(), {x: dense}, {y: transposed})
    kerf.Executable(g, generalised=True).run(cpu.stream(), {x: dense}, {y: transposed})
    assert (transposed == abs(dense)).all()


def test_read_only_memory_stays_so(cpu, layer, normal):
    x, y = normal(2, 3), np.zeros((2, 4), "f")
    x.flags.writeable = y.flags.writeable = False
    with pytest.raises(kerf.InvalidArgumentError, match="read-only"):
        layer.compile().run(cpu.stream(), {layer.x: x}, {layer.y: y})
    assert not y.any()
    assert not np.from_dlpack(wrap(x)).flags.writeable
    with pytest.raises(BufferError, match="read-only"):
        wrap(x).__dlpack__()
    copy = np.from_dlpack(wrap(x), copy=True)
    assert copy.flags.writeable and (copy == x).all() and not np.shares_memory(copy, x)


def test_memory_lives_as_long_as_any_view_of_it():
    source = np.arange(4, dtype="f")
    alive = weakref.ref(source)
    views = [torch.from_dlpack(wrap(source)), wrap(source).numpy(), wrap(source).__dlpack__()]
    del source
    while views:
        assert alive() is not None
        views.pop()
    assert alive() is None


class ManagedTensor(ctypes.Structure):
    """DLManagedTensor, as it was before DLPack 1.0."""

    Deleter = ctypes.CFUNCTYPE(None, ctypes.c_void_p)
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device", ctypes.c_int32 * 2),
        ("ndim", ctypes.c_int32),
        ("dtype", ctypes.c_uint8 * 4),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
        ("context", ctypes.c_void_p),
        ("deleter", Deleter),
    )


class OldProducer:
    """Gives a 2x3 array with a byte offset and without strides."""

    def __init__(self, device=(1, 0), dtype=(2, 32, 1, 0)):
        self.memory, self.deleted, self.device = np.arange(8, dtype="f"), [], device
        shape, deleter = (ctypes.c_int64 * 2)(2, 3), ManagedTensor.Deleter(self.deleted.append)
        self.managed = ManagedTensor(
            self.memory.ctypes.data, device, 2, dtype, shape, None, 8, None, deleter
        )

    def __dlpack_device__(self):
        return self.device

    def __dlpack__(self, stream=None):
        signature = ctypes.PYFUNCTYPE(
            ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p
        )
        make = signature(("PyCapsule_New", ctypes.pythonapi))
        return make(ctypes.addressof(self.managed), b"dltensor", None)


def test_an_old_capsule_with_an_offset_and_no_strides_is_read_and_freed_once():
    producer = OldProducer()
    assert wrap(producer).numpy().tolist() == [[2, 3, 4], [5, 6, 7]]
    gc.collect()
    assert len(producer.deleted) == 1


def test_a_vector_is_not_taken_for_a_wider_number():
    with pytest.raises(kerf.InvalidDataTypeError):
        wrap(OldProducer(dtype=(2, 16, 2, 0)))


def test_elements_of_less_than_a_byte_are_refused():
    with pytest.raises(kerf.InvalidDataTypeError, match="as its bytes"):
        kerf.Tensor(
            kerf.LogicalTensor(0, "u4", [2, 3]), kerf.Engine(), OldProducer(dtype=(1, 4, 1, 0))
        )


def test_a_producer_may_not_give_a_copy():
    class Copier:
        def __dlpack__(self, *, copy=None, **options):
            if copy is False:
                raise BufferError("it can only copy")
            return np.zeros(2, "f").__dlpack__(**options)

    with pytest.raises(kerf.InvalidArgumentError, match="only copy"):
        wrap(Copier())


def test_a_device_array_is_refused_on_the_cpu(layer):
    producer = OldProducer(device=(2, 0))
    with pytest.raises(kerf.InvalidArgumentError, match="host memory"):
        layer.compile()(producer)


def test_four_bit_weights_travel_as_bytes():
    g = kerf.Graph()
    packed = g.input("u4", [2, 2])
    g.add("Dequantize", [packed], {"scales": [0.5], "zps": [0]})
    model = kerf.Executable(g)
    assert model(np.array([0x21, 0xF4], np.uint8)).tolist() == [[0.5, 1], [2, 7.5]]
    with pytest.raises(kerf.InvalidShapeError, match="2 bytes"):
        model(np.zeros(1, np.uint8))
