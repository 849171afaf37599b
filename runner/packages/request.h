/* What a folder asks for, in the form that its lock repeats: {"packages": [...], "pip": [...]}. */
#ifndef LABRUN_RUNNER_PACKAGES_REQUEST_H
#define LABRUN_RUNNER_PACKAGES_REQUEST_H

#include "runner/experiment/experiment.h"

#define REQUEST_ITEMS_MAX 1000
#define REQUIREMENTS_FILE_MAX (1 << 20)

/*
 * Both lists are sorted, and hold only what is safe to hand to apt and pip. Unless the folder is
 * trusted, its requirements file must lie inside it. Every failure is an ERROR_INPUT.
 */
json_object *request_read(const struct needs *needs, bool trusted, struct error *err);
/* Adds the requirements in a file's text, which it changes, to the list. Errors start "LINE: ". */
int request_parse_requirements(char *text, struct strlist *requirements, struct error *err);

#endif
