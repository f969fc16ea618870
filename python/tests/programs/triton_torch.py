"""Uses PyTorch as a script that was written for a GPU does."""

import numpy as np
import torch
import triton
import triton.language as tl


@triton.jit
def double(source, target, size):
    index = tl.program_id(0) * 128 + tl.arange(0, 128)
    tl.store(target + index, tl.load(source + index, index < size).to(tl.float32) * 2, index < size)


@triton.jit
def double_each(pointers):
    place = tl.load(pointers + tl.program_id(0)).to(tl.pointer_type(tl.float32)) + tl.arange(0, 4)
    tl.store(place, tl.load(place) * 2)


@triton.jit
def address_of(tensor, address):
    tl.store(address, tensor.to(tl.int64))


def doubled(tensor):
    assert tensor.is_cuda
    result = torch.empty(tensor.shape, dtype=tensor.dtype, device="cuda")
    double[(triton.cdiv(tensor.numel(), 128),)](tensor.contiguous(), result, tensor.numel())
    return result


class Double(torch.autograd.Function):
    forward = backward = staticmethod(lambda context, tensor: doubled(tensor))


device = triton.runtime.driver.active.get_active_torch_device()
assert torch.cuda.is_available() and torch.cuda.get_device_capability() == (9, 0)
assert torch.cuda.get_device_properties(device).multi_processor_count == 132
assert torch.zeros(1, device="cuda:0").device == torch.device("cuda", 0) == device

for dtype in (torch.float32, torch.bfloat16, torch.float8_e4m3fn, torch.int16):
    values = torch.arange(8, device="cuda").to(dtype)
    assert doubled(values).float().tolist() == list(range(0, 16, 2)), dtype

reference = torch.rand(300, device="cuda", generator=torch.Generator("cuda").manual_seed(0)).cpu()
for moved in (reference.cuda(), reference.to("cuda"), reference.to(device), reference.to(device="cuda")):
    double[(2,)](moved[1:], moved[1:], 200)
    assert torch.equal(moved, torch.cat([reference[:1], 2 * reference[1:201], reference[201:]]))

grown = torch.ones(4)
double[(1,)](grown, grown, 4)
grown.resize_(5000)[4:] = 2
double[(40,)](grown, grown, 5000)
assert grown.eq(4).all()

array = np.ones(8, np.float32)
double[(1,)](torch.from_numpy(array), torch.from_numpy(array[4:]), 4)
assert list(array) == [1] * 4 + [2] * 4

addresses = torch.zeros(2, dtype=torch.int64)
for place in range(2):
    address_of[(1,)](grown.view(50, 100), addresses[place:])
assert addresses[0] == addresses[1] == grown.data_ptr()

group = [torch.full((4,), float(value), device=device) for value in (1, 2, 3)]
double_each[(3,)](torch.tensor([tensor.data_ptr() for tensor in group], device=device))
assert [tensor.sum() for tensor in group] == [8, 16, 24]

layer = torch.nn.Linear(4, 1).to("cuda").cuda()
Double.apply(layer(torch.ones(4).cuda())).sum().backward()
assert layer.weight.grad.eq(2).all()
torch.optim.Adam(layer.parameters()).step()

start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
stream = getattr(torch, device.type).Stream()
stream.wait_stream(torch.cuda.current_stream())
with torch.cuda.stream(stream):
    start.record()
    doubled(grown)
    end.record()
torch.cuda.synchronize()
assert 0.0005 < start.elapsed_time(end) < 0.02
print("right")
