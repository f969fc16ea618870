// What `lacking.cpp` and the rest of the library know of each other.
#pragma once

// Tells the user, and returns the code for the program.
int lacking_call(const char* name);

bool is_stub(const void* function);

// The symbol that `cuda.h` makes of a call's name, such as cuMemAlloc_v2 of cuMemAlloc. Null for an unknown name.
const char* symbol_of_call(const char* name);
