#pragma once

// Tensor files, checkpoints, saved functions and export.

#include <kroton/checkpoint.h>
#include <kroton/export.h>
#include <kroton/saved_function.h>
#include <kroton/tensor_files.h>
