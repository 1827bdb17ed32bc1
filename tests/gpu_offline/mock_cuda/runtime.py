"""CUDA's runtime and driver APIs for two H100s without peer access. Every call is synchronous."""

import ctypes
import itertools
import re
import threading

from cupy_backends.cuda.api import driver, runtime

from .cython_api import replace_functions
from .emulation import EmulatedKernel
from .interpreter import InterpretedKernel
from .recording import KernelLaunch, recording

DEVICE_COUNT = 2
CUDA_VERSION = 13000
MULTIPROCESSOR_COUNT = 132
BLOCKS_PER_MULTIPROCESSOR = 16
MEMORY_BYTES = 2**36
ALIGNMENT = 512
MAX_POISONED_BYTES = 2**24

PROPERTIES = {
    "name": b"mock",
    "major": 9,
    "minor": 0,
    "warpSize": 32,
    "multiProcessorCount": MULTIPROCESSOR_COUNT,
    "totalGlobalMem": MEMORY_BYTES,
}
ATTRIBUTES = {
    runtime.cudaDevAttrMultiProcessorCount: MULTIPROCESSOR_COUNT,
    75: PROPERTIES["major"],  # cudaDevAttrComputeCapabilityMajor, which CuPy does not export
    76: PROPERTIES["minor"],
}
DEFAULT_ATTRIBUTE = 1024  # CuPy queries all attributes at once; most are limits on sizes

libc = ctypes.CDLL(None)
libc.aligned_alloc.argtypes = ctypes.c_size_t, ctypes.c_size_t
libc.aligned_alloc.restype = ctypes.c_void_p
libc.free.argtypes = (ctypes.c_void_p,)

thread_state = threading.local()
handles = itertools.count(100)  # of streams, events, modules and kernels; 0 to 2 are reserved
module_sources = {}
kernels = {}


def do_nothing(*_):
    pass


def create_handle(*_):
    return next(handles)


def get_device():
    return getattr(thread_state, "device", 0)


def set_device(index):
    thread_state.device = index
    recording.selected_devices.add(index)


def allocate_memory(byte_count):
    """Allocate memory filled with NaN or -1, so that reading it uninitialized changes a result."""
    address = libc.aligned_alloc(ALIGNMENT, byte_count + -byte_count % ALIGNMENT)
    ctypes.memset(address, 0xFF, min(byte_count, MAX_POISONED_BYTES))
    return address


def allocate_pinned_memory(byte_count, _flags):
    recording.pinned_sizes.append(byte_count)
    return allocate_memory(byte_count)


def copy_memory(target, source, byte_count, *_):
    ctypes.memmove(target, source, byte_count)


def copy_peer_memory(target, _target_device, source, _source_device, byte_count, *_):
    ctypes.memmove(target, source, byte_count)


def fill_memory(address, value, byte_count, *_):
    ctypes.memset(address, value, byte_count)


def load_module(image):
    """Return a module handle. `image` is CUDA source: see `libraries.compile_module`."""
    module_sources[handle := create_handle()] = image.decode()
    return handle


def load_kernel(module, name):
    """Return a kernel handle. CuPy's kernels take a `CIndexer`, and this project's do not."""
    source = module_sources[module]
    parameter_list = re.search(rf"\b{name}\s*\((.*?)\)\s*{{", source, re.DOTALL)[1]
    kernel_class = InterpretedKernel if "CIndexer" in parameter_list else EmulatedKernel
    # Commas inside template brackets do not separate parameters.
    parameters = [text.strip() for text in re.split(r",(?![^<]*>)", parameter_list)]
    kernels[handle := create_handle()] = kernel_class(name, parameters, source)
    return handle


def launch_kernel(handle, *arguments):
    grid, block = arguments[:3], arguments[3:6]
    _shared_bytes, _stream, address_array, _extra = arguments[6:]
    kernel = kernels[handle]
    addresses = (ctypes.c_void_p * len(kernel.parameters)).from_address(address_array)
    element_count = kernel.run(grid, block, addresses)
    recording.launches.append(KernelLaunch(kernel.name, grid[0], element_count))


RUNTIME_FUNCTIONS = {
    "driverGetVersion": lambda: CUDA_VERSION,
    "runtimeGetVersion": lambda: CUDA_VERSION,
    "_ensure_context": do_nothing,
    # Devices
    "getDeviceCount": lambda: DEVICE_COUNT,
    "getDevice": get_device,
    "setDevice": set_device,
    "getDeviceProperties": lambda device: PROPERTIES,
    "deviceGetAttribute": lambda attribute, device: ATTRIBUTES.get(attribute, DEFAULT_ATTRIBUTE),
    "deviceCanAccessPeer": lambda device, peer: False,
    "deviceSynchronize": do_nothing,
    # Memory
    "memGetInfo": lambda: (MEMORY_BYTES, MEMORY_BYTES),
    "malloc": allocate_memory,
    "hostAlloc": allocate_pinned_memory,
    "free": libc.free,
    "freeHost": libc.free,
    "memcpy": copy_memory,
    "memcpyAsync": copy_memory,
    "memcpyPeer": copy_peer_memory,
    "memcpyPeerAsync": copy_peer_memory,
    "memset": fill_memory,
    "memsetAsync": fill_memory,
    "pointerGetMemoryType": lambda address: runtime.memoryTypeUnregistered,
    "pointerGetAttributes": lambda address: runtime.PointerAttributes(0, 0, 0, 0),
    # Streams and events
    "streamCreateWithFlags": create_handle,
    "streamCreateWithPriority": create_handle,
    "streamIsCapturing": lambda stream: False,
    "streamSynchronize": do_nothing,
    "streamDestroy": do_nothing,
    "eventCreate": create_handle,
    "eventCreateWithFlags": create_handle,
    "eventRecord": do_nothing,
    "eventQuery": lambda event: 0,  # cudaSuccess: the event has completed
    "eventSynchronize": do_nothing,
    "eventDestroy": do_nothing,
}
DRIVER_FUNCTIONS = {
    "ctxGetCurrent": lambda: 1,
    "moduleLoadData": load_module,
    "moduleGetFunction": load_kernel,
    "moduleUnload": do_nothing,
    "launchKernel": launch_kernel,
    "occupancyMaxActiveBlocksPerMultiprocessor": lambda *_: BLOCKS_PER_MULTIPROCESSOR,
}


def install():
    replace_functions(runtime, RUNTIME_FUNCTIONS)
    replace_functions(driver, DRIVER_FUNCTIONS)
