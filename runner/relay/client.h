/* The runner's side of the relay. All but open and close are thread-safe. */
#ifndef LABRUN_RUNNER_RELAY_CLIENT_H
#define LABRUN_RUNNER_RELAY_CLIENT_H

#include <curl/curl.h>

#include "runner/experiment/experiment.h"

#define GRANT_LIFETIME_S 120

struct relay;

/*
 * Starts a private labrun-relay that ends when this process does, or reaches the config's
 * relay.url. Then it drops the key variables from the environment, so call it before any thread.
 */
struct relay *relay_open(json_object *config, struct error *err);
/* NULL is allowed. */
void relay_close(struct relay *relay);
/*
 * Starts a private relay again if it has died, as every grant call does too; its grants died with
 * it. Returns how often it has died. Fails, saying to resume, if its keys came from the
 * environment: no later trial that needs a model can then run.
 */
int relay_revive(struct relay *relay, struct error *err);
/* Drops the key variables alone, for a run that calls no model. */
void relay_drop_keys(json_object *config);

/* Fails, with the lines to add, unless the model has a provider and a price. */
int relay_check_model(struct relay *relay, const char *model, struct error *err);
/* The model's dialect ("openai", "anthropic" or "gemini"), or NULL. Lasts until close. */
const char *relay_model_dialect(struct relay *relay, const char *model);
/* The caps that the config sets on a run and on a day; negative for none. */
double relay_run_cap(struct relay *relay);
double relay_day_cap(struct relay *relay);

struct grant_request {
	const struct strlist *models;
	struct budget budget;
	const char *run;
	double run_usd; /* the run's cap; negative for the config's */
};

/* Empty strings while there is no grant. */
struct grant {
	char id[80];
	char token[160];
	int relay_deaths; /* as it was opened */
};

/* A grant lasts GRANT_LIFETIME_S after its last renewal. */
int grant_open(struct relay *relay, const struct grant_request *request, struct grant *grant,
	       struct error *err);
int grant_renew(struct relay *relay, const struct grant *grant, struct error *err);
/*
 * Closes the grant, waits for its calls to settle, and writes its transcript unless the path is
 * NULL. The grant is empty afterwards, also on failure: the relay lets it expire. A request to
 * stop does not cut this short. Returns the grant's last state, for the caller to release:
 *
 * - calls, tokens, usd: as spent
 * - refusals: how many requests the relay refused for what they asked
 * - cap: null, or the cap that refused a call: "calls", "tokens", "usd", "run" or "day"
 * - provider_fault: null, or why the last call failed by the provider's fault
 * - overrun: whether usage ever passed its reservation
 * - allowed, hard_cap: what the config lets through by name, and whether the cap still holds
 */
json_object *grant_close(struct relay *relay, struct grant *grant, const char *transcript_path,
			 struct error *err);

/* A handle set to reach the relay at this path and query, with no proxy. The caller frees it. */
CURL *relay_request(struct relay *relay, const char *target);

#endif
