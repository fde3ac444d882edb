#include "fields/tail_field.h"

namespace turboloader {

Views& TailField::plan_tail(uint64_t index, Key key, Workspace& workspace) const {
  ForeignImage image = between_(head_->load_alone(index, key, workspace), key);
  workspace.charge(kCallback);
  workspace.foreign = std::move(image.owner);
  Views& views = workspace.tail;
  views.take(image.view.crop(views.plan(tail_, image.view, {key}, PTRDIFF_MAX).region));
  return views;
}

void TailField::load(uint64_t index, Key key, Workspace& workspace,
                     const Allocate& allocate) const {
  plan_tail(index, key, workspace).make_next(allocate);
}

void TailField::pack(uint64_t index, Key key, Workspace& workspace, const AddCommands& add) const {
  add(plan_tail(index, key, workspace).pack_next(workspace), 0, 0);
}

}  // namespace turboloader
