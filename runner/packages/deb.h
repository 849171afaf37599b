/* One package of an index. */
#ifndef LABRUN_RUNNER_PACKAGES_DEB_H
#define LABRUN_RUNNER_PACKAGES_DEB_H

#include "common/json.h"

/* By Debian's policy, so neither can be taken for an option, a pattern or a path. NULL is neither.
 */
bool deb_is_name(const char *text);
bool deb_is_version(const char *text);

/* {"name", "version", "architecture", "path", "sha256", "size"} from a stanza, each checked. */
json_object *deb_describe(const char *stanza, struct error *err);
/* Appends the fields that say what a package needs and excludes. */
void deb_add_relations(const char *stanza, struct buf *out);

#endif
