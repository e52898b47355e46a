// Listing a module's parameters and state by name, and cloning a module.

#include <kroton/graph.h>
#include <kroton/nn/module.h>
#include <kroton/transform.h>

#include <unordered_map>
#include <unordered_set>

#include "nn/checks.h"

namespace kroton::nn {
namespace {

/// Gives each new variable that has no default update the default update of its old counterpart, rewritten to read the
/// new variables.
void copy_default_updates(const NamedList& old, const NamedList& fresh) {
  Replacements renewed;
  for (std::size_t i = 0; i < old.size(); ++i) renewed.emplace_back(old[i].variable, fresh[i].variable);
  for (std::size_t i = 0; i < old.size(); ++i) {
    const Variable update = old[i].variable.default_update();
    if (update.defined() && !fresh[i].variable.default_update().defined())
      fresh[i].variable.set_default_update(clone_replace(update, renewed));
  }
}

}  // namespace

NamedList Module::parameters() const { return Members(*this).distinct(true); }

NamedList Module::state() const { return Members(*this).distinct(false); }

std::int64_t Module::parameter_count() const {
  std::int64_t count = 0;
  for (const auto& [name, variable] : parameters()) count += variable.get_shape().element_count();
  return count;
}

Members::Members(const Module& root) {
  // `list` writes nothing. It is not const only because `detach` writes through the references that it collects, and
  // there the module is not const.
  const_cast<Module&>(root).list(*this);
  std::unordered_set<std::string_view> names;
  for (const Entry& entry : entries_) {
    if (!names.insert(entry.name).second) refuse<ValueError>("a model has two members named \"{}\"", entry.name);
  }
}

void Members::add(std::string_view name, Module& module) {
  const std::size_t outer_length = prefix_.size();
  prefix_.append(name).append(".");
  module.list(*this);
  prefix_.resize(outer_length);
}

void Members::add(std::string_view name, Shared& parameter) {
  if (!parameter.defined()) return;
  entries_.push_back({.name = prefix_ + std::string(name), .is_parameter = true, .variable = &parameter});
}

void Members::add_buffer(std::string_view name, Shared& buffer) {
  if (buffer.defined()) entries_.push_back({.name = prefix_ + std::string(name), .variable = &buffer});
}

void Members::add_stream(std::string_view name, std::shared_ptr<RandomStreams>& stream) {
  if (stream != nullptr) entries_.push_back({.name = prefix_ + std::string(name), .stream = &stream});
}

NamedList Members::distinct(bool only_parameters) const {
  NamedList list;
  std::unordered_set<const Apply*> seen;
  for (const Entry& entry : entries_) {
    if (only_parameters && !entry.is_parameter) continue;
    if (seen.insert(&entry.state().node()).second) list.emplace_back(entry.name, entry.state());
  }
  return list;
}

void Members::detach(Module& copy, const Module& original, Location where) {
  const CallSite site(where, "clone");
  const std::vector<Entry> entries = Members(copy).entries_;
  const std::vector<Entry> originals = Members(original).entries_;
  for (std::size_t i = 0; i < std::min(entries.size(), originals.size()); ++i) {
    if (entries[i].variable != originals[i].variable || entries[i].stream != originals[i].stream) continue;
    refuse<GraphError>("\"{}\" is held by pointer or reference, so a copy has none of its own", entries[i].name);
  }

  std::unordered_map<const Apply*, Shared> variables;
  std::unordered_map<const Apply*, std::shared_ptr<RandomStreams>> streams;
  const NamedList before = copy.state();
  for (const Entry& entry : entries) {
    const Shared& old = entry.state();
    if (entry.variable != nullptr) {
      Shared& fresh = variables[&old.node()];
      if (!fresh.defined()) fresh = shared(old.get_value(), old.name());
      *entry.variable = fresh;
    } else {
      std::shared_ptr<RandomStreams>& fresh = streams[&old.node()];
      if (fresh == nullptr) fresh = std::make_shared<RandomStreams>((*entry.stream)->spawn());
      *entry.stream = fresh;
    }
  }
  copy_default_updates(before, copy.state());
}

}  // namespace kroton::nn
