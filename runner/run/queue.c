#include "runner/run/queue.h"

#include <string.h>

#include "common/log.h"
#include "common/text.h"
#include "runner/run/folder.h"
#include "runner/run/plan.h"

#define RETRY_PAUSE_MS 1000
#define PROBE_PAUSE_MS 2000
#define PROBE_PAUSE_MAX_MS 300000
/* A probe that lasts this long is probably working, and need not hold back the next. */
#define PROBE_ALONE_MS 60000

static size_t
find_gate(struct queue *queue, const struct run_trial *trial)
{
	cleanup_strlist struct strlist models = { 0 };
	const struct strlist *judges = &trial->experiment->grader.models;
	size_t gate = 1;

	plan_models(queue->run, trial, &models);
	if (!models.count)
		return 0;
	const char *model = models.count > judges->count ? trial->model : judges->items[0];
	while (gate < queue->gate_count && !text_equal(queue->gates[gate].model, model))
		gate++;
	if (gate == queue->gate_count) {
		queue->gates =
			xreallocarray(queue->gates, ++queue->gate_count, sizeof(struct gate));
		queue->gates[gate] = (struct gate){ .model = model };
	}
	return gate;
}

void
queue_init(struct queue *queue, const struct run *run)
{
	*queue = (struct queue){
		.run = run,
		.slots = xcalloc(run->count + 1, sizeof(struct slot)),
		.gates = xcalloc(1, sizeof(struct gate)),
		.gate_count = 1,
	};
	for (size_t i = 0; i < run->count; i++) {
		queue->slots[i].gate = find_gate(queue, &run->trials[i]);
		queue->many_experiments |= run->trials[i].experiment != run->trials[0].experiment;
		queue->many_agents |= run->trials[i].agent != run->trials[0].agent;
	}
}

void
queue_free(struct queue *queue)
{
	free(queue->slots);
	free(queue->gates);
	free(queue->faults.way);
	free(queue->verdictless.way);
	free(queue->reason);
}

void
queue_skip(struct queue *queue, size_t index)
{
	queue->slots[index].state = SLOT_DONE;
	queue->finals++;
}

void
queue_stop(struct queue *queue, const char *fmt, ...)
{
	va_list args;

	if (queue->stopped)
		return;
	queue->stopped = true;
	free(queue->reason);
	va_start(args, fmt);
	queue->reason = xvasprintf(fmt, args);
	va_end(args);
}

/* The gate that holds a trial back, or NULL. */
static struct gate *
shut_gate(const struct queue *queue, const struct slot *slot)
{
	struct gate *gate = &queue->gates[queue->gates[0].shut ? 0 : slot->gate];

	return gate->shut ? gate : NULL;
}

static ssize_t
start(struct queue *queue, struct slot *slot, int64_t now_ms)
{
	struct gate *gate = shut_gate(queue, slot);

	slot->state = SLOT_RUNNING;
	slot->started = now_ms;
	slot->is_probe = gate != NULL;
	if (gate) {
		slot->probes++;
		gate->next_probe = now_ms + PROBE_ALONE_MS;
	}
	queue->running++;
	return slot - queue->slots;
}

ssize_t
queue_take(struct queue *queue, int64_t now_ms)
{
	const struct slot *end = queue->slots + queue->run->count;
	struct slot *probe = NULL;
	bool more = queue->running > 0;

	if (queue->stopped)
		return QUEUE_END;
	while (queue->slots[queue->first_open].state == SLOT_DONE)
		queue->first_open++;
	for (struct slot *slot = queue->slots + queue->first_open; slot < end; slot++) {
		if (slot->state != SLOT_WAITING || queue->gates[slot->gate].given_up)
			continue;
		more = true;

		const struct gate *gate = shut_gate(queue, slot);
		if (slot->not_before > now_ms || (gate && gate->next_probe > now_ms))
			continue;
		if (!gate)
			return start(queue, probe ? probe : slot, now_ms);
		/* Trials take turns as the probe, in case one of them causes the fault itself. */
		if (!probe || slot->tries + slot->probes < probe->tries + probe->probes)
			probe = slot;
	}
	if (probe)
		return start(queue, probe, now_ms);
	return more ? QUEUE_WAIT : QUEUE_END;
}

static const char *
error_of(json_object *result)
{
	return json_str_or(result, "error", "no reason was recorded");
}

/* An error without the words that hold digits: ids, times and ports differ from try to try. */
static char *
way_of(json_object *result)
{
	struct buf way = { 0 };

	for (const char *word = error_of(result); *word;) {
		size_t len = strcspn(word + 1, " \n") + 1;

		if (strcspn(word, "0123456789") >= len)
			buf_add(&way, word, len);
		word += len;
	}
	return buf_take(&way);
}

static void
streak_end(struct streak *streak)
{
	free(streak->way);
	*streak = (struct streak){ 0 };
}

/* Returns its length, or 0 while one experiment or one agent alone could be to blame. */
static size_t
streak_add(struct queue *queue, struct streak *streak, size_t index, json_object *result)
{
	const struct run_trial *trials = queue->run->trials;
	cleanup_free char *way = way_of(result);

	if (!text_equal(way, streak->way)) {
		streak_end(streak);
		streak->way = steal(way);
		streak->first = index;
	}
	streak->count++;
	streak->many_experiments |= trials[index].experiment != trials[streak->first].experiment;
	streak->many_agents |= trials[index].agent != trials[streak->first].agent;
	if (streak->many_experiments != queue->many_experiments ||
	    streak->many_agents != queue->many_agents)
		return 0;
	return streak->count;
}

static void
gate_works(struct gate *gate)
{
	if (gate->shut)
		log_info("%s works again", gate->model ? gate->model : "the backend");
	*gate = (struct gate){ .model = gate->model, .worked = true };
}

static void
gate_fails(struct queue *queue, struct gate *gate, const struct slot *slot, json_object *result,
	   int64_t now_ms)
{
	cleanup_free char *name =
		gate->model ? xasprintf("the provider of %s", gate->model) : xstrdup("the backend");
	int64_t pause = PROBE_PAUSE_MS;

	/* Trials that were under way when it went down tell nothing new. */
	if (gate->given_up || (gate->shut && !slot->is_probe))
		return;
	gate->failed_probes += gate->shut;
	gate->shut = true;
	if (gate->failed_probes >= (gate->worked ? QUEUE_PROBES : QUEUE_FIRST_PROBES)) {
		gate->given_up = true;
		if (!queue->reason)
			queue->reason = xasprintf("%s stayed down: %s", name, error_of(result));
		queue->stopped |= !gate->model;
		return;
	}
	pause <<= gate->failed_probes;
	pause = pause < PROBE_PAUSE_MAX_MS ? pause : PROBE_PAUSE_MAX_MS;
	gate->next_probe = now_ms + pause;
	log_info("%s seems to be down; new trials wait, and one tries in %d s", name,
		 (int)(pause / 1000));
}

static void
note_final(struct queue *queue, size_t index, json_object *result)
{
	queue->finals++;
	gate_works(&queue->gates[0]);
	if (json_int(json_get(result, "usage"), "calls", 0) ||
	    json_int(json_get(result, "grader_usage"), "calls", 0))
		gate_works(&queue->gates[queue->slots[index].gate]);
	else if (queue->slots[index].is_probe)
		queue->gates[queue->slots[index].gate].next_probe = 0;
	streak_end(&queue->faults);

	if (text_equal(json_str(result, "status"), "scored") || queue->run->persistent)
		return;
	size_t same = streak_add(queue, &queue->verdictless, index, result);
	if (same >= QUEUE_SAME_VERDICTLESS && same == queue->finals && same < queue->run->count)
		queue_stop(queue, "the first %zu trials all ended without a score: %s", same,
			   error_of(result));
}

/* Waiting does not mend a key that the provider has never taken. */
static bool
is_refused_key(const struct gate *gate, json_object *result)
{
	return !gate->worked && (strstr(error_of(result), "answered 401") ||
				 strstr(error_of(result), "answered 403") ||
				 strstr(error_of(result), "refusing the key"));
}

/* A "setup" that fails is the backend's by its cause too, but no wait will mend it. */
static bool
is_hypervisors(json_object *result)
{
	cleanup_free char *prefix = xasprintf("%s: ", json_str_or(result, "backend", "backend"));

	return text_equal(json_str(result, "cause"), "backend") && strstr(error_of(result), prefix);
}

/* Trials that failed side by side, as when the controller slept, count as one. */
static bool
is_hopeless(struct queue *queue, size_t index, json_object *result, int64_t now_ms)
{
	const struct slot *slot = &queue->slots[index];

	if (slot->tries > 1 || slot->started < queue->last_fault)
		return false;
	queue->last_fault = now_ms;
	return streak_add(queue, &queue->faults, index, result) >= QUEUE_SAME_FAULTS;
}

static void
note_fault(struct queue *queue, size_t index, json_object *result, int64_t now_ms)
{
	struct slot *slot = &queue->slots[index];
	const char *cause = json_str(result, "cause");
	struct gate *gate = &queue->gates[text_equal(cause, "provider") ? slot->gate : 0];
	bool outage = gate->model || (gate->worked && is_hypervisors(result));

	/* An outage does not use up a trial's tries, unless they cost money. */
	slot->tries += !(outage && slot->is_probe && gate->worked && result_usd(result) == 0);
	slot->not_before = now_ms + (int64_t)RETRY_PAUSE_MS * slot->tries * slot->tries;
	if (slot->is_probe)
		queue->gates[slot->gate].next_probe = queue->gates[0].next_probe = slot->not_before;

	if (gate->model && is_refused_key(gate, result)) {
		queue_stop(queue, "the provider of %s refuses the key: %s", gate->model,
			   error_of(result));
	} else if (outage) {
		if (++gate->faults >= 2)
			gate_fails(queue, gate, slot, result, now_ms);
	} else if (is_hopeless(queue, index, result, now_ms)) {
		queue_stop(queue, "%zu trials in a row failed in the same way: %s",
			   queue->faults.count, error_of(result));
	}
}

bool
queue_finish(struct queue *queue, size_t index, json_object *result, int64_t now_ms)
{
	struct slot *slot = &queue->slots[index];
	const char *cause = json_str(result, "cause");

	queue->running--;
	slot->state = SLOT_DONE;
	if (result_is_final(result)) {
		note_final(queue, index, result);
	} else if (text_equal(cause, "run_cap")) {
		queue_stop(queue, "the run's cap on spending is reached; raise it with --max-usd");
	} else if (text_equal(cause, "day_cap")) {
		queue_stop(queue, "the day's cap on spending is reached; wait for midnight UTC, or "
				  "raise relay.budget.usd_per_day");
	} else if (text_equal(json_str(result, "status"), "infra_error")) {
		note_fault(queue, index, result, now_ms);
		if (slot->tries <= queue->run->retries && !queue->stopped &&
		    !queue->gates[slot->gate].given_up)
			slot->state = SLOT_WAITING;
	}
	return slot->state == SLOT_WAITING;
}
