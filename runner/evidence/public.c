#include "runner/evidence/public.h"

#include "common/text.h"

#define WITHHELD "(withheld)"

/* A name that ends in / stands for all below it. */
static const char *const run_files[] = { "run.json", "packages/", NULL };
static const char *const trial_files[] = { "isolation.json", "task.md", "transcript.jsonl", NULL };
/* The oracle's work is the experiment's solution, which is as secret as its tests. */
static const char *const work_files[] = { "agent.log", "changes.diff", "targets.json", "files/",
					  NULL };

static const char *const result_fields[] = { "format",  "run",      "experiment",   "agent",
					     "model",   "repeat",   "attempt",      "started",
					     "status",  "cause",    "score",        "pass_score",
					     "usage",   "limits",   "agent_end",    "agent_exit",
					     "seconds", "inputs",   "backend",      "tests_exposed",
					     "warm",    "fresh_vm", "grader_usage", "relay",
					     NULL };
/* A grader may name a metric after a test. These names say nothing. */
static const char *const plain_metrics[] = { "tests",  "total",   "passed", "failed",
					     "errors", "skipped", NULL };

static bool
listed(const char *const *names, const char *name)
{
	for (; *names; names++)
		if (text_ends(*names, "/") ? text_starts(name, *names) : text_equal(name, *names))
			return true;
	return false;
}

bool
public_shows_file(json_object *result, const char *relative)
{
	if (!result)
		return listed(run_files, relative);
	return listed(trial_files, relative) ||
	       (listed(work_files, relative) && !text_equal(json_str(result, "agent"), "oracle"));
}

static json_object *
public_metrics(json_object *metrics, const struct strlist *wanted)
{
	if (!json_object_is_type(metrics, json_type_object))
		return NULL;

	json_object *kept = json_object_new_object();
	json_object_object_foreach (metrics, name, value)
		if (json_is_number(value) &&
		    (listed(plain_metrics, name) || strlist_has(wanted, name)))
			json_set(kept, name, json_object_get(value));
	return kept;
}

static json_object *
public_flags(json_object *flags)
{
	json_object *kept = json_object_new_array();

	json_each (flag, flags) {
		json_object *item = json_append(kept, json_object_new_object());

		json_set_str(item, "kind", json_str(flag, "kind"));
		json_set_str(item, "detail", WITHHELD);
	}
	return kept;
}

json_object *
public_result(json_object *result, const struct strlist *metrics)
{
	json_object *shown = json_object_new_object();

	json_object_object_foreach (result, name, value)
		if (listed(result_fields, name))
			json_set(shown, name, json_object_get(value));
	json_set_str(shown, "error", json_get(result, "error") ? WITHHELD : NULL);
	json_set_str(shown, "details", json_get(result, "details") ? WITHHELD : NULL);
	json_set(shown, "metrics", public_metrics(json_get(result, "metrics"), metrics));
	json_set(shown, "flags", public_flags(json_get(result, "flags")));
	return shown;
}
