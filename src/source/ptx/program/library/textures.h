// Texture and surface objects.
#pragma once
#include <cfloat>

#include "arrays.h"

struct Texture {
    cudaResourceDesc resource;
    cudaTextureDesc sampling;
    // Equal objects share a handle.
    unsigned objects;
};
using Textures = std::map<uint64_t, Texture>;

// JSON has no infinities, and the program's locale may have another decimal point.
inline std::string decimal(float value) {
    std::string json = text("%.9g", value == value ? std::clamp(value, -FLT_MAX, FLT_MAX) : 0);
    std::replace(json.begin(), json.end(), ',', '.');
    return json;
}

inline std::string level_at(const void* address, size_t width, size_t height, size_t depth, size_t pitch) {
    require(address && width > 0 && height > 0);
    return text(R"({"address":%lu,"size":[%zu,%zu,%zu],"pitch":%zu})", uint64_t(address), width, height, depth, pitch);
}

// Returns the levels as JSON.
inline std::pair<std::string, Format> levels_of(const cudaResourceDesc& resource) {
    auto level = [](const Array& a) { return level_at(a.pitched().ptr, a.extent.width, a.height, a.depth, a.pitch); };
    switch (resource.resType) {
    case cudaResourceTypeArray: {
        Array& array = Array::of(resource.res.array.array);
        return {level(array), Format(array.format)};
    }
    case cudaResourceTypeMipmappedArray: {
        auto& levels = Mipmap::of(resource.res.mipmap.mipmap).levels;
        std::string json;
        for (auto& array : levels) json += (json.empty() ? "" : ",") + level(*array);
        return {json, Format(levels[0]->format)};
    }
    case cudaResourceTypeLinear: {
        auto& linear = resource.res.linear;
        Format format(linear.desc);
        return {level_at(linear.devPtr, linear.sizeInBytes / format.bytes(), 1, 1, linear.sizeInBytes), format};
    }
    case cudaResourceTypePitch2D: {
        auto& rows = resource.res.pitch2D;
        require(rows.pitchInBytes % properties().texturePitchAlignment == 0);
        return {level_at(rows.devPtr, rows.width, rows.height, 1, rows.pitchInBytes), Format(rows.desc)};
    }
    default: fail();
    }
}

inline uint64_t new_texture(const cudaResourceDesc& resource, const cudaTextureDesc& given) {
    auto [levels, format] = levels_of(resource);
    bool is_buffer = resource.resType == cudaResourceTypeLinear, is_float = format.kind == cudaChannelFormatKindFloat;
    bool normalizes = given.readMode == cudaReadModeNormalizedFloat && !is_float;
    bool is_linear = given.filterMode == cudaFilterModeLinear && !is_buffer;
    bool has_unit_coordinates = given.normalizedCoords && !is_buffer;
    require(!normalizes || format.bits < 32, cudaErrorInvalidNormSetting);
    require(!is_linear || is_float || normalizes, cudaErrorInvalidFilterSetting);
    auto mode = [&](int dimension) {
        const char* names[] = {"wrap", "clamp", "mirror", "border"};
        unsigned chosen = given.addressMode[dimension];
        require(chosen < std::size(names));
        return has_unit_coordinates || chosen == cudaAddressModeBorder ? names[chosen] : "clamp";
    };
    const char* kinds[] = {"signed", "unsigned", "float"};
    std::string border;
    for (float value : given.borderColor) border += (border.empty() ? "" : ",") + decimal(value);
    std::string call = text(
        R"({"texture":{"levels":[%s],"kind":"%s","channels":%d,"channel_bits":%d,"address_modes":["%s","%s","%s"],)"
        R"("border":[%s],"linear":%s,"linear_between_levels":%s,"normalized_coordinates":%s,"normalized_values":%s,)"
        R"("srgb":%s,"is_buffer":%s,"level_bias":%s,"level_range":[%s,%s]}})",
        levels.c_str(), kinds[format.kind], format.channels, format.bits, mode(0), mode(1), mode(2), border.c_str(),
        truth(is_linear), truth(given.mipmapFilterMode == cudaFilterModeLinear), truth(has_unit_coordinates),
        truth(normalizes), truth(given.sRGB), truth(is_buffer), decimal(given.mipmapLevelBias).c_str(),
        decimal(given.minMipmapLevelClamp).c_str(), decimal(given.maxMipmapLevelClamp).c_str());
    // With the same handle, warpsim can see that a launch repeats an earlier one.
    struct Handles : std::map<std::string, uint64_t> {};
    uint64_t& handle = the<Handles>()[call];
    if (!handle) handle = ask(call)["handle"];
    Texture& texture = the<Textures>()[handle];
    texture = {resource, given, texture.objects + 1};
    return handle;
}

inline Texture& texture_of(uint64_t handle) {
    require(the<Textures>().count(handle));
    return the<Textures>()[handle];
}

inline void destroy_texture(uint64_t handle) {
    if (the<Textures>().count(handle) && --texture_of(handle).objects == 0) the<Textures>().erase(handle);
}

RUNTIME(cudaCreateTextureObject,
        (cudaTextureObject_t* to, const cudaResourceDesc* resource, const cudaTextureDesc* sampling,
         const cudaResourceViewDesc* view),
        if (view) lacking_feature("a texture with a resource view");
        at(to) = new_texture(at(resource), at(sampling)))
RUNTIME(cudaCreateSurfaceObject, (cudaSurfaceObject_t* to, const cudaResourceDesc* resource),
        require(at(resource).resType == cudaResourceTypeArray);
        at(to) = new_texture(*resource, {}))
RUNTIME(cudaDestroyTextureObject, (cudaTextureObject_t texture), destroy_texture(texture))
RUNTIME(cudaDestroySurfaceObject, (cudaSurfaceObject_t surface), destroy_texture(surface))
RUNTIME(cudaGetTextureObjectResourceDesc, (cudaResourceDesc* to, cudaTextureObject_t texture),
        at(to) = texture_of(texture).resource)
RUNTIME(cudaGetTextureObjectTextureDesc, (cudaTextureDesc* to, cudaTextureObject_t texture),
        at(to) = texture_of(texture).sampling)
RUNTIME(cudaGetSurfaceObjectResourceDesc, (cudaResourceDesc* to, cudaSurfaceObject_t surface),
        at(to) = texture_of(surface).resource)
