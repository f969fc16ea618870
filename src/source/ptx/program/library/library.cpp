// Stands in for libcudart and libcuda in the user's program, and passes what it asks of the GPU on to warpsim.
//
// Work is done at the call that asks for it, unless a graph captures it. `lacking.cpp` has the calls that are not here.
#define CUDA_ENABLE_DEPRECATED
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

#include "copies.h"
#include "device.h"
#include "driver_contexts.h"
#include "driver_memory.h"
#include "driver_modules.h"
#include "driver_streams.h"
#include "entry_points.h"
#include "errors.h"
#include "graph_launches.h"
#include "graph_nodes.h"
#include "launches.h"
#include "managed.h"
#include "pools.h"
#include "textures.h"
#include "virtual_memory.h"
