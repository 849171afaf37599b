/* A trial, step by step. */
#include "common/cancel.h"
#include "common/clock.h"
#include "common/text.h"
#include "runner/trial/naps.h"
#include "runner/trial/steps.h"

static const struct step {
	const char *name;
	step_fn *run;
	const char *cause; /* of its failure, unless it says otherwise */
	bool needs_agent;
} steps[] = {
	{ "burn", step_burn, "controller", false },
	{ "clone", step_clone, "backend", false },
	{ "start", step_start, "backend", false },
	{ "selfcheck", step_selfcheck, "backend", false },
	{ "agent", step_agent, "backend", true },
	{ "seal", step_seal, "backend", true },
	{ "grade", step_grade, "backend", false },
};

static void
note_seconds(const struct trial *trial, const char *name, int64_t since)
{
	json_set_number(json_get(trial->result, "seconds"), name,
			(double)(clock_ms() - since) / 1000);
}

static void
announce(const struct trial *trial, const char *step)
{
	if (trial->plan->on_step)
		trial->plan->on_step(trial->plan->context, step);
}

static int
run_steps(struct trial *trial, struct error *err)
{
	for (const struct step *step = steps; step < steps + COUNT_OF(steps); step++) {
		if (step->needs_agent && trial->plan->regrade)
			continue;

		int64_t started = clock_ms();
		announce(trial, step->name);
		int result = cancel_check(err) < 0 ? -1 : step->run(trial, err);
		note_seconds(trial, step->name, started);
		if (result < 0) {
			if (!trial->cause)
				trial->cause = err->kind == ERROR_GUEST ? "guest" : step->cause;
			return error_wrap(err, "%s", step->name);
		}
		if (trial->shell && trial->shell->status >= 0)
			break;
	}
	return 0;
}

/* After a failed step, so that nothing more can be spent and what was spent is on record. */
static void
close_grants(struct trial *trial)
{
	const char *cause = trial->cause;
	struct error ignored;

	party_close(trial, &trial->agent, &ignored);
	party_close(trial, &trial->grader, &ignored);
	trial->cause = cause;
}

json_object *
trial_run_shell(struct lab *lab, const struct trial_plan *plan, struct shell *shell,
		struct error *err)
{
	struct trial trial = {
		.lab = lab,
		.plan = plan,
		.experiment = plan->experiment,
		.shell = shell,
		.agent = { .name = "agent",
			   .transcript = "transcript.jsonl",
			   .usage_field = "usage" },
		.grader = { .name = "grader",
			    .transcript = "grader-transcript.jsonl",
			    .usage_field = "grader_usage" },
		.isolation = json_object_new_object(),
	};
	int64_t started = clock_ms();
	unsigned naps = naps_count();
	struct error failure;

	trial.result = record_begin(&trial);
	bool sound = run_steps(&trial, &failure) == 0;
	if (!sound && cancel_check(&failure) < 0) {
		trial.cause = "user";
	} else if (naps_count() != naps && !shell) {
		error_set(&failure, "the controller slept or was stopped during the trial");
		trial.cause = "controller";
	}
	close_grants(&trial);
	if (trial.cause)
		record_failure(&trial, &failure);

	/* The evidence comes first, so that a hypervisor that hangs now cannot lose it. */
	int64_t collecting = clock_ms();
	announce(&trial, "collect");
	int result = record_complete(&trial, err);
	note_seconds(&trial, "collect", collecting);
	note_seconds(&trial, "total", started);
	if (result < 0 || record_seal(&trial, err) < 0)
		json_object_put(steal(trial.result));
	/* A provider's fault or a spent budget says nothing against the VM. */
	sound |= text_equal(trial.cause, "provider") ||
		 (trial.cause && text_ends(trial.cause, "_cap"));
	if (trial.sandbox)
		pool_release(trial.sandbox, sound);

	disc_release(&trial.tools);
	disc_release(&trial.payload);
	json_object_put(trial.agent.state);
	json_object_put(trial.grader.state);
	json_object_put(trial.collected);
	json_object_put(trial.isolation);
	return trial.result;
}

json_object *
trial_run(struct lab *lab, const struct trial_plan *plan, struct error *err)
{
	return trial_run_shell(lab, plan, NULL, err);
}
