/* A trial's grant, through the relay's admin routes. */
#include "runner/relay/state.h"

#include <fcntl.h>
#include <string.h>

#include "common/clock.h"

/* A dying process closes its sockets a moment before it can be waited for. */
#define DEATH_LAG_MS 100

static int
check_not_lost(struct relay *relay, const struct grant *grant, struct error *err)
{
	struct error fault;
	int deaths = relay_revive(relay, &fault);

	if (deaths < 0)
		return error_set(err, "%s", fault.message);
	if (deaths != grant->relay_deaths)
		return error_set(err, "the relay died during this trial, and was started again");
	return 0;
}

/* Puts the relay's death, if that is the cause, in place of the error. Returns -1. */
static int
explain(struct relay *relay, const struct grant *grant, struct error *err)
{
	if (relay->process)
		clock_sleep(DEATH_LAG_MS);
	check_not_lost(relay, grant, err);
	return -1;
}

/* Ids go into paths and tokens into headers. */
static bool
copy_word(char *out, size_t size, const char *word)
{
	static const char plain[] =
		"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_.-";

	if (!word || !*word || strlen(word) >= size || word[strspn(word, plain)])
		return false;
	memcpy(out, word, strlen(word) + 1);
	return true;
}

static json_object *
describe(const struct grant_request *request)
{
	json_object *body = json_object_new_object();

	json_set(body, "models", json_new_strings(strlist_vector(request->models)));
	json_set_int(body, "calls", request->budget.calls);
	json_set_int(body, "tokens", request->budget.tokens);
	json_set_number(body, "usd", request->budget.usd);
	json_set_int(body, "expires_in", GRANT_LIFETIME_S);
	if (request->run)
		json_set_str(body, "run", request->run);
	if (request->run_usd >= 0)
		json_set_number(body, "run_usd", request->run_usd);
	return body;
}

int
grant_open(struct relay *relay, const struct grant_request *request, struct grant *grant,
	   struct error *err)
{
	struct grant opened = { .relay_deaths = relay_revive(relay, err) };

	*grant = (struct grant){ 0 };
	if (opened.relay_deaths < 0)
		return -1;
	for (size_t i = 0; i < request->models->count; i++)
		if (relay_check_model(relay, request->models->items[i], err) < 0)
			return -1;

	cleanup_json json_object *body = describe(request);
	const struct admin_call call = { "POST", "/grants", body, .cancellable = true };
	cleanup_json json_object *answer = endpoint_call(&relay->endpoint, &call, err);
	if (!answer)
		return explain(relay, &opened, err);
	if (!copy_word(opened.id, sizeof(opened.id), json_str(answer, "id")) ||
	    !copy_word(opened.token, sizeof(opened.token), json_str(answer, "token")))
		return error_set(err, "the relay's grant has no usable id and token");
	*grant = opened;
	return 0;
}

int
grant_renew(struct relay *relay, const struct grant *grant, struct error *err)
{
	cleanup_free char *target = xasprintf("/grants/%s", grant->id);
	cleanup_json json_object *body = json_object_new_object();
	const struct admin_call call = { "PATCH", target, body, .cancellable = true };

	if (check_not_lost(relay, grant, err) < 0)
		return -1;
	json_set_int(body, "expires_in", GRANT_LIFETIME_S);
	cleanup_json json_object *answer = endpoint_call(&relay->endpoint, &call, err);
	return answer ? 0 : explain(relay, grant, err);
}

static int
save_transcript(struct relay *relay, const struct grant *grant, const char *path, struct error *err)
{
	cleanup_free char *target = xasprintf("/grants/%s/transcript", grant->id);
	cleanup_close int fd =
		open(path, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0644);

	if (fd < 0)
		return error_errno(err, "create %s", path);
	if (endpoint_download(&relay->endpoint, target, fd, err) < 0)
		return error_wrap(err, "save %s", path);
	return 0;
}

json_object *
grant_close(struct relay *relay, struct grant *grant, const char *transcript_path,
	    struct error *err)
{
	const struct grant closing = *grant;
	cleanup_free char *target = xasprintf("/grants/%s", closing.id);
	const struct admin_call call = { .method = "DELETE", .target = target };

	*grant = (struct grant){ 0 };
	if (check_not_lost(relay, &closing, err) < 0)
		return NULL;

	cleanup_json json_object *state = endpoint_call(&relay->endpoint, &call, err);
	if (!state ||
	    (transcript_path && save_transcript(relay, &closing, transcript_path, err) < 0)) {
		explain(relay, &closing, err);
		return NULL;
	}
	return steal(state);
}
