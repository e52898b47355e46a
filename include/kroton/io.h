#pragma once

// Everything that reads or writes a file.

#include <kroton/checkpoint.h>
#include <kroton/export.h>
#include <kroton/saved_function.h>
#include <kroton/tensor_files.h>
