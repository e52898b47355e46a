#include "io/pytorch_names.h"

#include <unordered_set>

namespace kroton::io {
namespace {

template <class Items>
std::unordered_set<std::string> names_of(const Items& items) {
  std::unordered_set<std::string> names;
  for (const auto& item : items) names.insert(item.name);
  return names;
}

}  // namespace

bool is_random_state(const Shared& variable) {
  // A loaded function's may have the name that it had in its model.
  const std::string name = variable.name();
  return variable.dtype() == DType::UInt64 && (name == "random state" || name.ends_with("random_state"));
}

void adapt_pytorch_names(std::vector<Offer>& offers, const NamedList& variables) {
  const std::unordered_set<std::string> wanted = names_of(variables);
  // The wanted name that has another ending in place of this one, or an empty one.
  const auto counterpart = [&](const std::string& name, std::string_view ending, std::string_view other) {
    if (wanted.contains(name) || !name.ends_with(ending)) return std::string();
    const std::string result = name.substr(0, name.size() - ending.size()).append(other);
    return wanted.contains(result) ? result : std::string();
  };
  std::erase_if(offers, [&](const Offer& offer) {
    return !counterpart(offer.name, "num_batches_tracked", "running_mean").empty();
  });
  for (Offer& offer : offers) {
    for (const std::string_view side : {"_ih_l0", "_hh_l0"}) {
      if (std::string name = counterpart(offer.name, side, side.substr(0, 3)); !name.empty())
        offer.name = std::move(name);
    }
  }
}

void adapt_tied_names(std::vector<Offer>& offers, const std::vector<Offer>& aliases, const NamedList& variables) {
  const std::unordered_set<std::string> wanted = names_of(variables);
  const std::unordered_set<std::string> offered = names_of(offers);
  std::unordered_set<const StoredTensor*> taken;
  for (const Offer& alias : aliases) {
    if (!wanted.contains(alias.name) || offered.contains(alias.name)) continue;
    offers.push_back(alias);
    taken.insert(alias.tensor);
  }
  std::erase_if(offers,
                [&](const Offer& offer) { return taken.contains(offer.tensor) && !wanted.contains(offer.name); });
}

}  // namespace kroton::io
