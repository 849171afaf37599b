#include "relay/dialect.h"

#include <event2/http.h>
#include <string.h>

#include "common/text.h"

#define GEMINI_MODELS "/v1beta/models/"

static const struct row {
	const char *path; /* for Gemini, what follows the model */
	enum route_kind kind;
	const struct dialect *dialect;
	const char *upstream;
} rows[] = {
	{ "/v1/chat/completions", ROUTE_GENERATE, &dialect_chat, "/chat/completions" },
	{ "/v1/responses", ROUTE_GENERATE, &dialect_responses, "/responses" },
	{ "/v1/responses/input_tokens", ROUTE_COUNT, &dialect_responses,
	  "/responses/input_tokens" },
	{ "/v1/messages", ROUTE_GENERATE, &dialect_anthropic, "/v1/messages" },
	{ "/v1/messages/count_tokens", ROUTE_COUNT, &dialect_anthropic,
	  "/v1/messages/count_tokens" },
	{ ":generateContent", ROUTE_GENERATE, &dialect_gemini, ":generateContent" },
	{ ":streamGenerateContent", ROUTE_GENERATE, &dialect_gemini, ":streamGenerateContent" },
	{ ":countTokens", ROUTE_COUNT, &dialect_gemini, ":countTokens" },
};

const struct family *
family_named(const char *name)
{
	static const struct family *const families[] = { &family_openai, &family_anthropic,
							 &family_gemini };

	for (size_t i = 0; i < COUNT_OF(families); i++)
		if (text_equal(families[i]->name, name))
			return families[i];
	return NULL;
}

static void
find_post(struct route *route, const char *path)
{
	bool names_model = text_starts(path, GEMINI_MODELS) && strchr(path, ':');
	const char *ending = names_model ? strrchr(path, ':') : path;

	for (const struct row *row = rows; row < rows + COUNT_OF(rows); row++) {
		if (!text_equal(row->path, ending) ||
		    names_model != (row->dialect == &dialect_gemini))
			continue;
		*route = (struct route){ row->kind, row->dialect, NULL,
					 text_starts(ending, ":stream"), row->upstream };
		if (names_model)
			route->model = xstrndup(path + strlen(GEMINI_MODELS),
						(size_t)(ending - path) - strlen(GEMINI_MODELS));
	}
}

static void
find_get(struct route *route, const char *path)
{
	const char *list = route->dialect == &dialect_gemini ? "/v1beta/models" : "/v1/models";

	if (!text_starts(path, list))
		return;
	path += strlen(list);
	if (!*path || *path == '/')
		route->kind = ROUTE_MODELS;
	if (*path == '/')
		route->model = xstrdup(path + 1);
}

void
route_find(struct route *route, const char *method, const char *path, bool anthropic)
{
	size_t len = 0;
	cleanup_free char *decoded = evhttp_uridecode(path, 0, &len);

	*route = (struct route){ .dialect = text_starts(path, "/v1beta/") ? &dialect_gemini
					    : anthropic                   ? &dialect_anthropic
									  : &dialect_chat };
	if (!decoded || strlen(decoded) != len)
		return;
	if (text_equal(method, "POST"))
		find_post(route, decoded);
	else if (text_equal(method, "GET"))
		find_get(route, decoded);
}
