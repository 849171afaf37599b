/* All that there is to tell of one trial, cut to size: for its story, and for the page. */
#ifndef LABRUN_RUNNER_DETAIL_H
#define LABRUN_RUNNER_DETAIL_H

#include "common/json.h"

/*
 * Returns, for the caller to release:
 *   result, isolation   those records
 *   why                 sentences that explain the outcome
 *   steps               the conversation, in ATIF's form
 *   files               by name, the text of the task, the diff and the logs
 *   details             the grader's, unless its log says the same
 *   withheld            the files that a public export left out
 * A file or a message keeps its two ends, to about limit bytes, and so does the conversation, to
 * twice that.
 */
json_object *detail_read(const char *folder, size_t limit, struct error *err);

#endif
