// Prints what textures of every kind give at points inside and outside them. textures.txt has what an H100 printed.
#include <cstdio>
#include <vector>

enum Form { PLAIN, GATHER, VOLUME, LAYERS, CUBE, LEVELS, GRADIENTS, BUFFER };
constexpr int POINTS = 12;

__global__ void sample(float *out, cudaTextureObject_t texture, Form form, float scale) {
    int i = threadIdx.x;
    float x = (i * 0.3125f - 1.21875f) * scale, y = (1.40625f - i * 0.1875f) * scale, z = (i % 5 * 0.28125f) * scale;
    switch (form) {
    case PLAIN: out[i] = tex2D<float>(texture, x, y); break;
    case GATHER: {
        float4 four = tex2Dgather<float4>(texture, x, y);
        out[i] = four.x + 2 * four.y + 4 * four.z + 8 * four.w;
    } break;
    case VOLUME: out[i] = tex3D<float>(texture, x, y, z); break;
    case LAYERS: out[i] = tex2DLayered<float>(texture, x, y, i % 7); break;
    case CUBE: out[i] = texCubemap<float>(texture, i % 3 - 1.1f, i % 4 - 1.3f, i % 5 - 1.7f); break;
    case LEVELS: out[i] = tex2DLod<float>(texture, x, y, i * 0.25f); break;
    case GRADIENTS: out[i] = tex2DGrad<float>(texture, x, y, {0.25f * (1 << i % 3), 0}, {0, 0.125f}); break;
    case BUFFER: out[i] = tex1Dfetch<float>(texture, 3 * i - 6); break;
    }
}

__global__ void use_surface(float *out, cudaSurfaceObject_t surface) {
    int i = threadIdx.x;
    surf2Dwrite<unsigned char>(200 + i, surface, i, 1, cudaBoundaryModeZero);
    __syncthreads();
    out[i] = surf2Dread<unsigned char>(surface, i - 2, 1, cudaBoundaryModeClamp) +
             surf2Dread<unsigned char>(surface, 1, i - 1, cudaBoundaryModeZero) / 1000.0f;
}

float *out;

void print(const char *name) {
    printf("%s:", name);
    if (cudaDeviceSynchronize() || cudaGetLastError()) printf(" failed");
    for (int i = 0; i < POINTS; i++) printf(" %.3f", out[i]);
    puts("");
}

void fill(cudaArray_t array, int side, int depth) {
    std::vector<unsigned char> texels(side * side * depth);
    for (size_t i = 0; i < texels.size(); i++) texels[i] = (i * 37 + side) % 251;
    cudaMemcpy3DParms copy = {};
    copy.srcPtr = make_cudaPitchedPtr(texels.data(), side, side, side);
    copy.dstArray = array;
    copy.extent = make_cudaExtent(side, side, depth);
    copy.kind = cudaMemcpyHostToDevice;
    cudaMemcpy3D(&copy);
}

const cudaChannelFormatDesc BYTES = cudaCreateChannelDesc<unsigned char>();

cudaResourceDesc array(int depth, unsigned flags) {
    cudaResourceDesc resource = {cudaResourceTypeArray};
    cudaMalloc3DArray(&resource.res.array.array, &BYTES, make_cudaExtent(4, 4, depth), flags);
    fill(resource.res.array.array, 4, depth ? depth : 1);
    return resource;
}

void show(const char *name, cudaResourceDesc resource, Form form, int mode, bool is_linear, bool is_normalized) {
    cudaTextureDesc how = {};
    for (auto &own : how.addressMode) own = cudaTextureAddressMode(mode);
    how.filterMode = how.mipmapFilterMode = is_linear ? cudaFilterModeLinear : cudaFilterModePoint;
    how.readMode = cudaReadModeNormalizedFloat;
    how.normalizedCoords = is_normalized;
    how.maxMipmapLevelClamp = 2;
    cudaTextureObject_t texture;
    cudaCreateTextureObject(&texture, &resource, &how, nullptr);
    sample<<<1, POINTS>>>(out, texture, form, is_normalized ? 1 : 4);
    print(name);
}

int main() {
    cudaMallocManaged(&out, POINTS * sizeof(float));
    const char *modes[] = {"wrap", "clamp", "mirror", "border"};
    for (int kind = 0; kind < 16; kind++) show(modes[kind % 4], array(0, 0), PLAIN, kind % 4, kind & 4, kind & 8);
    show("gather", array(0, cudaArrayTextureGather), GATHER, 0, false, true);
    show("volume", array(4, 0), VOLUME, 2, true, true);
    show("layers", array(5, cudaArrayLayered), LAYERS, 0, true, true);
    show("cube", array(6, cudaArrayCubemap), CUBE, 1, false, true);
    cudaResourceDesc levels = {cudaResourceTypeMipmappedArray}, buffer = {cudaResourceTypeLinear};
    cudaMallocMipmappedArray(&levels.res.mipmap.mipmap, &BYTES, make_cudaExtent(4, 4, 0), 3);
    for (int number = 0; number < 3; number++) {
        cudaArray_t level;
        cudaGetMipmappedArrayLevel(&level, levels.res.mipmap.mipmap, number);
        fill(level, 4 >> number, 1);
    }
    show("levels", levels, LEVELS, 0, true, true);
    show("gradients", levels, GRADIENTS, 0, false, true);
    buffer.res.linear = {nullptr, BYTES, 20};
    cudaMalloc(&buffer.res.linear.devPtr, 20);
    cudaMemcpy(buffer.res.linear.devPtr, "a buffer of 20 bytes", 20, cudaMemcpyHostToDevice);
    show("buffer", buffer, BUFFER, 1, false, false);
    cudaResourceDesc writable = array(0, cudaArraySurfaceLoadStore);
    cudaSurfaceObject_t surface;
    cudaCreateSurfaceObject(&surface, &writable);
    use_surface<<<1, POINTS>>>(out, surface);
    print("surface");
}
