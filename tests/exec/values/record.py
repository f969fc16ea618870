"""Records on a Hopper GPU what the kernels in this folder compute. Needs only the CUDA driver.

python3 record.py [OUT]    runs every kernel of every .ptx here, and writes the values of each file to OUT/NAME.xz
"""

import ctypes
import lzma
import re
import sys
from pathlib import Path

THREADS = 128
CASE_BYTES = 8 * (1 + THREADS)
BUFFER_BYTES = 256 * CASE_BYTES

driver = ctypes.CDLL("libcuda.so.1")


def call(name: str, *arguments: object) -> None:
    """Call the driver, and stop if it fails."""
    if status := getattr(driver, name)(*arguments):
        raise SystemExit(f"{name} failed with CUDA error {status}")


def handle(name: str, *arguments: object) -> ctypes.c_void_p:
    """Call a driver function that returns a handle through its first parameter."""
    result = ctypes.c_void_p()
    call(name, ctypes.byref(result), *arguments)
    return result


def cases(kernel: ctypes.c_void_p) -> bytes:
    """Run a kernel on two buffers of zeros, and return the cases that it wrote to the first."""
    size = ctypes.c_size_t(BUFFER_BYTES)
    buffers = [handle("cuMemAlloc_v2", size) for _ in range(2)]
    for buffer in buffers:
        call("cuMemsetD8_v2", buffer, 0, size)
    parameters = (ctypes.c_void_p * 2)(*map(ctypes.addressof, buffers))
    call("cuLaunchKernel", kernel, 1, 1, 1, THREADS, 1, 1, 0, None, parameters, None)
    host = ctypes.create_string_buffer(BUFFER_BYTES)
    call("cuMemcpyDtoH_v2", host, buffers[0], size)
    chunks = (host.raw[start : start + CASE_BYTES] for start in range(0, BUFFER_BYTES, CASE_BYTES))
    return b"".join(chunk for chunk in chunks if any(chunk[:8]))


def main() -> None:
    """Record every file."""
    here = Path(__file__).parent
    out = Path(sys.argv[1]) if len(sys.argv) > 1 else here
    call("cuInit", 0)
    call("cuCtxSetCurrent", handle("cuDevicePrimaryCtxRetain", 0))
    for path in sorted(here.glob("*.ptx")):
        module = handle("cuModuleLoadData", path.read_bytes())
        names = re.findall(rb"\.entry (\w+)", path.read_bytes())
        values = b"".join(cases(handle("cuModuleGetFunction", module, name)) for name in names)
        (out / f"{path.stem}.xz").write_bytes(lzma.compress(values))
        print(f"{path.name}: {len(values) // CASE_BYTES} cases")


if __name__ == "__main__":
    main()
