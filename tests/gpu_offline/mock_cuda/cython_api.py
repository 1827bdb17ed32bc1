"""Replaces functions of a Cython module, for callers in Python and in other Cython modules.

A Cython module exports its C functions as capsules in `__pyx_capi__`, each named with its C
signature. Other Cython modules copy the function pointers from there when they are imported.
"""

import ctypes
import re
import traceback

from .recording import recording

get_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
create_capsule = ctypes.PYFUNCTYPE(
    ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p
)(("PyCapsule_New", ctypes.pythonapi))


def parse_c_type(declaration):
    if re.search("PyObject|__pyx_obj", declaration):
        return ctypes.py_object
    return ctypes.c_ssize_t if re.search(r"intptr_t|size_t|\*", declaration) else ctypes.c_int


def wrap_function(function, signature):
    """Return a C callback with the C `signature` that calls `function`.

    An exception cannot propagate out of a ctypes callback, so it goes to `recording.errors`.
    """
    result, parameter_list = re.fullmatch(r"(.*?)\((.*)\)", signature).groups()
    parameters = [text for text in parameter_list.split(",") if text != "void"]
    argument_count = sum("__pyx_skip_dispatch" not in text for text in parameters)

    def call_function(*arguments):
        try:
            return function(*arguments[:argument_count])
        except BaseException:
            recording.errors.append(traceback.format_exc())
            return 0

    return ctypes.PYFUNCTYPE(parse_c_type(result), *map(parse_c_type, parameters))(call_function)


def replace_functions(module, replacements):
    """Replace each function of `module` that is a key of `replacements`."""
    for name, function in replacements.items():
        signature = get_capsule_name(module.__pyx_capi__[name])
        callback = wrap_function(function, signature.decode())
        # Never freed: the capsule owns neither, and CuPy frees memory during interpreter shutdown.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object((callback, signature)))
        address = ctypes.cast(callback, ctypes.c_void_p)
        module.__pyx_capi__[name] = create_capsule(address, signature, None)
        setattr(module, name, function)
