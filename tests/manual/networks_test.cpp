// The samples that make, train and ship networks.

#include "cuda/stand_in/stand_in.h"
#include "manual/sample.h"

namespace {

namespace nn = kroton::nn;

kr::Tensor ones(const kr::Shape& shape) { return kr::Tensor::ones(shape, kr::DType::Float32); }

#include "nn-3.inc"

SAMPLE("convolution") {
#include "convolution-1.inc"
#include "convolution-2.inc"
  const kr::Outputs results = kr::function({x, w}, {features, pooled})(ones({1, 2, 8, 8}), ones({3, 2, 3, 3}));
  check_close(results[0], kr::Tensor::full({1, 3, 2, 4}, 18.F));
  check_close(results[1], ones({1, 2, 4, 4}));
}

SAMPLE("training") {
  nn::Initializer noise(1);
  const std::vector batches(20, std::pair(noise.normal({4, 784}), integers({3, 1, 4, 1})));
#include "nn-1.inc"
  check_close(predict(batches[0].first)[0], batches[0].second);
#include "nn-5.inc"
  CHECK(updates.size() > model.parameters().size());

#include "nn-6.inc"
  kr::function({x, y}, {}, {.updates = scheduled})(batches[0].first, batches[0].second);
  check_close(adam.rate().get_value(), 1e-3 / std::sqrt(1.2));

  const kr::Function& step = train;
  const auto& [batch, labels] = batches[0];
#include "saved-functions-1.inc"
  step(batch, labels);
  CHECK(weights == step.shared_variables()[0].get_value());
}

SAMPLE("layers") {
  nn::Initializer init(1);
  const nn::Linear layer(init, 784, 128);
  const kr::Tensor before = layer.weight.get_value();
#include "nn-2.inc"
  CHECK(layer.weight.get_value() != before);

  const Residual block(init, 3);
  CHECK(block.parameters().size() == 4);
  CHECK(block(ones({2, 3}), nn::evaluation).eval().shape() == kr::Shape{2, 3});
}

SAMPLE("a masked loss") {
#include "nn-4.inc"
  check_close(error.eval(), 5.0);
}

SAMPLE("the mask of unequal lengths") {
  const kr::Variable mask = nn::length_mask(ones({3, 2, 1}), kr::constant(integers({3, 1})));
  CHECK(kr::cast(mask, kr::DType::Int64).eval() == integers({1, 1, 1, 0, 1, 0}).reshape({3, 2}));
}

SAMPLE("recurrent layers") {
#include "recurrent-1.inc"
#include "recurrent-2.inc"
  feed(ones({1, 27}));
  const auto apart = kr::max(kr::abs(outputs[1] - feed(ones({1, 27}))[0]));
  CHECK(apart.eval({{x, ones({2, 1, 27})}, {lengths, integers({2})}}).item<double>() < 1e-6);
#include "recurrent-3.inc"
  const kr::Outputs results = kr::function({x, lengths, ids}, {loss, written_lengths})(
      ones({2, 1, 27}), integers({2}), integers({3, 26, -1}).reshape({3, 1}));
  CHECK(results[0].item<double>() == Approx(std::log(27)).margin(0.5));
  CHECK(results[1].item<int>() <= 20);
}

SAMPLE("files") {
  nn::Initializer init(1);
  const nn::Linear model(init, 3, 2), theirs(init, 3, 2);
  const nn::Adam adam(model.parameters());
  const kr::Tensor tensor = doubles({1, 2});
  kr::save_weights("from_pytorch.safetensors", theirs);
#include "files-1.inc"
  CHECK(model.weight.get_value() == theirs.weight.get_value());
  CHECK(epoch == 3);
  CHECK(x == tensor);
  CHECK(arrays.at("x") == tensor);

  const std::filesystem::path file = "whole.safetensors";
  const kr::RandomStreams streams(1);
  const kr::Shared step = kr::shared(0.0);
  for (const double start : {5, 7}) {
    step.set_value(start);
#include "files-3.inc"
    check_close(step.get_value(), 5.0);
  }
}

SAMPLE("renamed weights") {
  nn::Initializer init(1);
  const nn::LSTM lstm(init, 3, 2);
#include "files-2.inc"
  CHECK(kr::load_safetensors("lstm.safetensors").tensors.at("weight_ih_l0") == lstm.weight_ih.get_value());
}

SAMPLE("the names of an export's members") {
  const kr::Variable a = kr::dscalar("Head.weight"), b = kr::dscalar("class"), c = kr::dscalar("0.weight");
  const kr::Exported exported = kr::export_function("names.o", kr::function({a, b, c}, a + b + c));
  CHECK(exported.inputs[0].name == "head_weight");
  CHECK(exported.inputs[1].name == "class_2");
  CHECK(exported.inputs[2].name == "v_0_weight");
  CHECK(exported.outputs[0].name == "output0");
}

SAMPLE("export") {
  nn::Initializer init(1);
  const nn::Linear model(init, 32, 3);
#include "export-1.inc"
  CHECK_THAT(kr::testing::bytes_in("net.h"), ContainsSubstring("language"));
}

SAMPLE("tensors on a GPU") {
  kr::testing::use_stand_in();
  kr::config().device = kr::Device::Cuda;
  const auto x = kr::fmatrix("x");
  const auto model = [](const kr::Variable& image) { return 2 * image; };
  const kr::Tensor host_images = ones({2, 3});
#include "gpu-1.inc"
  CHECK(codes.device() == kr::Device::Cuda);
  check_close(codes.to(kr::Device::Cpu), kr::Tensor::full({2, 3}, 2.F));
}

}  // namespace
