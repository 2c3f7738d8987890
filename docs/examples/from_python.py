"""usage: from_python.py LIBRARY MODEL. Rotates a NumPy array with Llama 3.1's first layer."""

import ctypes as c
import math
import sys

import numpy as np


class Error(c.Structure):
    _fields_ = [("code", c.c_int32), ("message", c.c_char * 508)]


class View(c.Structure):
    _fields_ = [
        ("data", c.c_void_p),
        ("dtype", c.c_int32),
        ("shape", c.c_int64 * 4),
        ("strides", c.c_int64 * 3),
    ]


class Positions(c.Structure):
    _fields_ = [
        ("start", c.c_int64),
        ("ids", c.c_void_p),
        ("id_count", c.c_int64),
        ("axes", c.c_int32),
    ]


ropekit = c.CDLL(sys.argv[1])


def call(name: str, *arguments: object) -> None:
    error = Error()
    if ropekit[name](*arguments, c.byref(error)) != 0:
        raise RuntimeError(error.message.decode())


model, plan = c.c_void_p(), c.c_void_p()
call("ropekit_load_config", sys.argv[2].encode(), c.c_int64(0), c.byref(model))
call("ropekit_layer_plan", model, 0, c.byref(plan))

q = np.ones((1, 4, 32, 128), dtype=np.float32)  # batch, tokens, heads, head_dim
view = View(q.ctypes.data, 1, q.shape, tuple(step // q.itemsize for step in q.strides[:3]))
call("ropekit_apply", plan, c.byref(Positions(start=100_000)), c.byref(view), None, 0, 1)
ropekit.ropekit_free_model(model)

print(q[0, 3, 31, 0])
assert abs(q[0, 3, 31, 0] - (math.cos(100_003) - math.sin(100_003))) < 1e-6
