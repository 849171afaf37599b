/* Opening a relay, keeping a private one alive, and asking it about models. */
#include "runner/relay/state.h"

#include <string.h>

#include "common/log.h"
#include "common/relay-config.h"
#include "common/secret.h"
#include "common/text.h"

#define RESTARTS_MAX 5

static json_object *
ask_info(struct relay *relay, const char *model, struct error *err)
{
	char *escaped = model ? curl_easy_escape(NULL, model, 0) : NULL;
	cleanup_free char *target =
		escaped ? xasprintf("/info?model=%s", escaped) : xstrdup("/info");
	const struct admin_call call = { "GET", target, .cancellable = true };

	curl_free(escaped);
	return endpoint_call(&relay->endpoint, &call, err);
}

void
relay_drop_keys(json_object *config)
{
	const char *token = json_str_or(json_get(config, "relay"), "admin_token", "");
	cleanup_strlist struct strlist names = { 0 };

	relay_key_variables(config, &names);
	if (text_starts(token, "env:"))
		strlist_add(&names, token + strlen("env:"));
	for (size_t i = 0; i < names.count; i++)
		secret_unset_variable(names.items[i]);
}

static int
reach(struct relay *relay, json_object *config, struct error *err)
{
	json_object *settings = json_get(config, "relay");

	if (relay_config_check(config, err) < 0)
		return -1;
	if (json_get(settings, "url"))
		return endpoint_init_remote(&relay->endpoint, settings, err);

	relay->process = private_relay_new(settings_file(config), err);
	if (!relay->process)
		return -1;
	endpoint_init_private(&relay->endpoint, relay->process->socket);
	return private_relay_start(relay->process, err);
}

struct relay *
relay_open(json_object *config, struct error *err)
{
	struct relay *relay = xcalloc(1, sizeof(*relay));

	curl_global_init(CURL_GLOBAL_DEFAULT);
	pthread_mutex_init(&relay->lock, NULL);
	relay->dialects = json_object_new_object();

	int reached = reach(relay, config, err);
	relay_drop_keys(config);
	cleanup_json json_object *info = reached < 0 ? NULL : ask_info(relay, NULL, err);
	if (!info) {
		relay_close(relay);
		return NULL;
	}
	relay->run_cap = json_number(info, "usd_per_run", -1);
	relay->day_cap = json_number(info, "usd_per_day", -1);
	return relay;
}

void
relay_close(struct relay *relay)
{
	if (!relay)
		return;
	private_relay_free(relay->process);
	endpoint_free(&relay->endpoint);
	json_object_put(relay->dialects);
	pthread_mutex_destroy(&relay->lock);
	free(relay->lost);
	free(relay);
	curl_global_cleanup();
}

/* A key that came from the environment died with the relay, and its models then fail here. */
static int
restart(struct relay *relay, struct error *err)
{
	if (relay->deaths > RESTARTS_MAX)
		return error_set(err, "it has died %u times", relay->deaths);
	if (private_relay_start(relay->process, err) < 0)
		return -1;

	json_object_object_foreach (relay->dialects, model, dialect) {
		cleanup_json json_object *info = ask_info(relay, model, err);

		(void)dialect;
		if (info)
			continue;
		private_relay_stop(relay->process);
		if (err->kind != ERROR_INPUT)
			return -1;
		return error_set(err, "labrun keeps no copy of the key for %s", model);
	}
	return 0;
}

int
relay_revive(struct relay *relay, struct error *err)
{
	int status = 0;

	pthread_mutex_lock(&relay->lock);
	if (relay->process && private_relay_died(relay->process, &status)) {
		relay->deaths++;
		if (restart(relay, err) == 0)
			log_warn("the relay ended with status %d, and was started again", status);
		else
			relay->lost = xasprintf("the relay ended with status %d and cannot start "
						"again, as %s; repeat the command with --resume",
						status, err->message);
	}
	int result = relay->lost ? error_set(err, "%s", relay->lost) : (int)relay->deaths;
	pthread_mutex_unlock(&relay->lock);
	return result;
}

static const char *
known_dialect(struct relay *relay, const char *model)
{
	pthread_mutex_lock(&relay->lock);
	const char *dialect = json_str(relay->dialects, model);
	pthread_mutex_unlock(&relay->lock);
	return dialect;
}

int
relay_check_model(struct relay *relay, const char *model, struct error *err)
{
	if (known_dialect(relay, model))
		return 0;
	if (relay_revive(relay, err) < 0)
		return -1;

	cleanup_json json_object *info = ask_info(relay, model, err);
	if (!info)
		return -1;
	if (!json_str(info, "dialect"))
		return error_set(err, "the relay names no dialect for the model \"%s\"", model);

	pthread_mutex_lock(&relay->lock);
	if (!json_get(relay->dialects, model))
		json_set_str(relay->dialects, model, json_str(info, "dialect"));
	pthread_mutex_unlock(&relay->lock);
	return 0;
}

const char *
relay_model_dialect(struct relay *relay, const char *model)
{
	struct error ignored;

	if (!model || relay_check_model(relay, model, &ignored) < 0)
		return NULL;
	return known_dialect(relay, model);
}

double
relay_run_cap(struct relay *relay)
{
	return relay->run_cap;
}

double
relay_day_cap(struct relay *relay)
{
	return relay->day_cap;
}

CURL *
relay_request(struct relay *relay, const char *target)
{
	return endpoint_handle(&relay->endpoint, target);
}
