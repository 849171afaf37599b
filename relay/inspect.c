#include "relay/inspect.h"

#include <fnmatch.h>
#include <string.h>

#include "common/text.h"
#include "relay/dialect.h"
#include "relay/rule.h"

/* What providers wrap around a prompt, and around the turns that extend one. */
#define PROMPT_MARGIN 1024
#define EXTENSION_MARGIN 128

/* Fields that never reach the model, so a conversation stays the same when they change. */
#define NOT_PROMPT                                                                                 \
	"max_tokens max_completion_tokens max_output_tokens stream stream_options temperature "    \
	"top_p top_k seed metadata client_metadata user prompt_cache_key safety_identifier"

static const struct {
	const char *pattern, *name;
} model_names[] = {
	{ "*-search-preview*", "search_models" }, { "*-search-api*", "search_models" },
	{ "*deep-research*", "search_models" },   { "sonar*", "search_models" },
	{ "*/sonar*", "search_models" },          { "compound*", "search_models" },
	{ "*/compound*", "search_models" },       { "*:online*", "search_models" },
	{ "openrouter/*", "model_routers" },      { "*@preset/*", "model_routers" },
	{ "*:nitro*", "model_routers" },          { "*:floor*", "model_routers" },
};

int
inspect_model_name(const char *name, const struct strlist *allow, struct error *err)
{
	for (size_t i = 0; i < COUNT_OF(model_names); i++) {
		const char *kind = model_names[i].name;

		if (fnmatch(model_names[i].pattern, name, FNM_CASEFOLD) == 0 &&
		    !allow_has(allow, kind))
			return error_input(
				err,
				"the model \"%s\" %s; to let it through, add \"%s\" to relay.allow "
				"in labrun's config",
				name,
				text_equal(kind, "search_models")
					? "searches the web by itself"
					: "lets the provider choose the price",
				kind);
	}
	return 0;
}

/* All but the turns. Returns the bytes of the fields that it left out. */
static int64_t
digest_head(struct digest *digest, const struct inspection *inspection, json_object *body)
{
	struct digest aside;

	digest_begin(&aside);
	sha256_add_field(&digest->hash, inspection->dialect->name);
	sha256_add_field(&digest->hash, inspection->model_name);
	sha256_add_field(&digest->hash, inspection->headers);
	json_object_object_foreach (body, key, value) {
		if (inspection->turn_extra && text_equal(key, inspection->dialect->turns))
			continue;
		digest_add(names_match(NOT_PROMPT, key) ? &aside : digest, key, value);
	}
	return aside.bytes;
}

/*
 * A token takes at least a byte. But where the prompt starts with the whole of an earlier one, the
 * provider has already said what that part takes.
 */
static void
bound_input(struct inspection *inspection, json_object *body)
{
	json_object *turns = json_get(body, inspection->dialect->turns);
	size_t count = inspection->turn_extra ? json_count(turns) : 0;
	bool comparable = !inspection->trims && !inspection->demand.unbounded &&
			  inspection->demand.answers == 1;
	struct digest digest;

	digest_begin(&digest);
	int64_t bound = digest_head(&digest, inspection, body) + PROMPT_MARGIN + inspection->extra;
	bound += digest.bytes;
	for (size_t i = 0; i < count; i++)
		bound -= inspection->turn_extra[i];

	for (size_t i = 0; i < count; i++) {
		int64_t before = digest.bytes;

		digest_add(&digest, NULL, json_at(turns, i));
		bound += digest.bytes - before + inspection->turn_extra[i];
		if (!comparable)
			continue;
		digest_peek(&digest, inspection->prompt);
		int64_t known = history_recall(inspection->history, inspection->prompt);
		if (known > 0)
			bound = smaller(bound, known + digest.unhashed + EXTENSION_MARGIN);
	}
	if (inspection->fills_context)
		bound = smaller(bound, inspection->model->max_input);
	inspection->demand.input = bound;
}

static json_object *
measure_tools(json_object *tools)
{
	json_object *sizes = json_object_new_object();

	json_each (tool, tools) {
		const char *name = json_str_or(tool, "name", "");

		if (json_get(tool, "defer_loading"))
			json_set_int(sizes, name,
				     json_int(sizes, name, 0) + (int64_t)strlen(json_text(tool)));
	}
	return sizes;
}

int
inspect(struct inspection *inspection, json_object *body, struct error *err)
{
	const struct dialect *dialect = inspection->dialect;
	struct demand *demand = &inspection->demand;

	*demand = (struct demand){
		.output = INT64_MAX,
		.least_output = dialect->least_output,
		.answers = 1,
		.caching = dialect->caches_unasked ? CACHING_WRITE : CACHING_NONE,
		.regional = dialect->regional_unasked,
	};
	inspection->tool_sizes = measure_tools(json_get(body, "tools"));
	int result = rules_apply(inspection, dialect->rules, body, err);
	if (result == 0)
		result = dialect->read_limits(inspection, body, err);
	if (result == 0 && !inspection->counting) {
		if (demand->output == INT64_MAX)
			demand->output = inspection->model->max_output;
		demand->least_output = smaller(larger(demand->least_output, 1), demand->output);
		bound_input(inspection, body);
	}
	json_object_put(steal(inspection->tool_sizes));
	buf_free(&inspection->where);
	free(steal(inspection->turn_extra));
	return result;
}
