// Most of the driver's calls are the runtime's under other names, with types that agree in their layout.
#pragma once
#include "calls.h"

// Becomes whichever number, enumeration or pointer the runtime's call takes.
template <class T> struct As {
    T value;
    template <class U> operator U() const { return (U)value; }
};
template <class T> As<T> as(T value) { return {value}; }

#define SAME(name, parameters, ...) DRIVER(name, parameters, check(__VA_ARGS__))
#define SAME_STREAMED(name, parameters, ...) DRIVER_STREAMED(name, parameters, check(__VA_ARGS__))
