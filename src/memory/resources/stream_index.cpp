#include "memory/resources/stream_index.hpp"

#include <algorithm>

namespace trimtab::memory {
namespace {

std::size_t most_in(const StreamState* tree) { return tree != nullptr ? tree->most : 0; }

StreamState* with_most_updated(StreamState* node) {
  node->most = std::max({node->bound, most_in(node->left), most_in(node->right)});
  return node;
}

/// Returns the new root.
StreamState* insert_state(StreamState* tree, StreamState* node) {
  if (tree == nullptr) {
    node->left = node->right = nullptr;
    return with_most_updated(node);
  }
  const bool goes_left = node->id < tree->id;
  StreamState*& link = goes_left ? tree->left : tree->right;
  StreamState* const child = link = insert_state(link, node);
  if (treap_priority(child->id) <= treap_priority(tree->id)) return with_most_updated(tree);
  link = std::exchange(goes_left ? child->right : child->left, tree);
  with_most_updated(tree);
  return with_most_updated(child);
}

StreamState* first_state_with(StreamState* tree, std::size_t size) {
  if (most_in(tree) < size) return nullptr;
  StreamState* found = first_state_with(tree->left, size);
  if (found == nullptr && tree->bound >= size) {
    tree->bound = tree->lane->largest();
    if (tree->bound >= size) found = tree;
  }
  if (found == nullptr) found = first_state_with(tree->right, size);
  with_most_updated(tree);
  return found;
}

}  // namespace

StreamState* StreamIndex::find(std::uint64_t id) const {
  StreamState* node = root_;
  while (node != nullptr && node->id != id) node = id < node->id ? node->left : node->right;
  return node;
}

StreamState& StreamIndex::add(std::uint64_t id) {
  StreamState& state = *all_.emplace_back(std::make_unique<StreamState>());
  state.id = id;
  root_ = insert_state(root_, &state);
  return state;
}

StreamState* StreamIndex::first_with(std::size_t size) noexcept {
  return first_state_with(root_, size);
}

void StreamIndex::lift_bounds(StreamState& state) noexcept {
  for (StreamState* node = root_; node != &state;) {
    node->most = SIZE_MAX;
    node = state.id < node->id ? node->left : node->right;
  }
  state.bound = state.most = SIZE_MAX;
}

void StreamIndex::rebuild() noexcept {
  root_ = nullptr;
  for (const auto& state : all_) root_ = insert_state(root_, state.get());
}

}  // namespace trimtab::memory
