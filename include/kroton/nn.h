#pragma once

// Neural networks: a thin layer over the public API.

#include <kroton/kroton.h>
#include <kroton/nn/convolution.h>
#include <kroton/nn/functions.h>
#include <kroton/nn/initializer.h>
#include <kroton/nn/layers.h>
#include <kroton/nn/losses.h>
#include <kroton/nn/module.h>
#include <kroton/nn/normalization.h>
#include <kroton/nn/optimizers.h>
#include <kroton/nn/recurrent.h>
#include <kroton/nn/seq2seq.h>
#include <kroton/nn/sequential.h>
