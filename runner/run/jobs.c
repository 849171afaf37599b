/* The threads that take trials from the queue. */
#include "runner/run/sitting.h"

#include <stdio.h>
#include <string.h>

#include "common/cancel.h"
#include "common/clock.h"
#include "common/log.h"
#include "runner/run/plan.h"

#define TICK_MS 250
/* A Mac gives a thread 512 KB. */
#define STACK_BYTES (4 << 20)

struct job {
	struct sitting *sitting;
	struct activity *activity;
	pthread_t thread;
	struct trial_plan hooks; /* as begin_trial left them, with its own context */
};

static void
on_step(void *context, const char *step)
{
	struct job *job = context;

	pthread_mutex_lock(&job->sitting->lock);
	snprintf(job->activity->step, sizeof(job->activity->step), "%s", step);
	pthread_mutex_unlock(&job->sitting->lock);
}

static void
answer(void *context, const struct model_request *request, struct model_answer *reply)
{
	const struct trial_plan *hooks = &((struct job *)context)->hooks;

	hooks->answer(hooks->context, request, reply);
}

static int
amend(void *context, json_object *result, const char *folder, struct error *err)
{
	const struct trial_plan *hooks = &((struct job *)context)->hooks;

	return hooks->amend(hooks->context, result, folder, err);
}

static json_object *
run_and_file(struct job *job, const struct run_trial *trial, struct error *err)
{
	struct sitting *sitting = job->sitting;
	struct trial_plan plan = job->hooks;

	plan.context = job;
	plan.on_step = on_step;
	plan.answer = plan.answer ? answer : NULL;
	plan.amend = plan.amend ? amend : NULL;
	cleanup_json json_object *result = trial_run(sitting->lab, &plan, err);
	if (!result || folder_finish_trial(&sitting->folder, trial->id, err) < 0)
		return NULL;
	return steal(result);
}

/* Returns NULL if the run cannot go on. */
static json_object *
try_trial(struct job *job, size_t index, struct error *err)
{
	struct sitting *sitting = job->sitting;
	const struct run *run = sitting->run;
	const struct run_trial *trial = &run->trials[index];

	if (folder_check_space(&sitting->folder, err) < 0 ||
	    (sitting->relay && relay_revive(sitting->relay, err) < 0))
		return NULL;
	cleanup_free char *folder = folder_start_trial(&sitting->folder, trial->id, err);
	job->hooks = (struct trial_plan){
		.run = sitting->id,
		.experiment = trial->experiment,
		.agent = trial->agent,
		.model = trial->model,
		.repeat = trial->repeat,
		.attempt = ++sitting->attempts[index],
		.budget = plan_budget(run, trial),
		.run_usd = run->max_usd,
		.folder = folder,
	};
	if (!folder ||
	    (run->begin_trial && run->begin_trial(run->context, trial, &job->hooks, err) < 0))
		return NULL;

	json_object *result = run_and_file(job, trial, err);
	if (run->end_trial) {
		pthread_mutex_lock(&sitting->lock);
		run->end_trial(run->context, trial, &job->hooks, result);
		pthread_mutex_unlock(&sitting->lock);
	}
	return result;
}

/* With the lock held. It wakes by itself too, for pauses that end and for signals. */
static void
wait_for_change(struct sitting *sitting)
{
	int64_t until = clock_wall_ms() + TICK_MS;
	struct timespec deadline = { (time_t)(until / 1000), (long)(until % 1000) * 1000000 };

	pthread_cond_timedwait(&sitting->changed, &sitting->lock, &deadline);
}

/* With the lock held, which it lets go of meanwhile. */
static void
do_trial(struct job *job, size_t index)
{
	struct sitting *sitting = job->sitting;
	const char *id = sitting->run->trials[index].id;
	struct error err;

	*job->activity = (struct activity){ .id = id, .since = clock_ms() };
	pthread_mutex_unlock(&sitting->lock);
	cleanup_json json_object *result = try_trial(job, index, &err);
	pthread_mutex_lock(&sitting->lock);
	job->activity->id = NULL;

	if (cancel_requested())
		queue_stop(&sitting->queue, "interrupted");
	if (!result)
		queue_stop(&sitting->queue, "%s", err.message);
	bool again = queue_finish(&sitting->queue, index, result, clock_ms());
	if (result)
		progress_note(&sitting->progress, id, result, again, sitting->run->quiet);
	pthread_cond_broadcast(&sitting->changed);
}

static void *
work(void *context)
{
	struct job *job = context;
	struct sitting *sitting = job->sitting;
	ssize_t next;

	pthread_mutex_lock(&sitting->lock);
	while (!cancel_requested() && (next = queue_take(&sitting->queue, clock_ms())) != QUEUE_END)
		if (next == QUEUE_WAIT)
			wait_for_change(sitting);
		else
			do_trial(job, (size_t)next);
	sitting->live_jobs--;
	pthread_cond_broadcast(&sitting->changed);
	pthread_mutex_unlock(&sitting->lock);
	return NULL;
}

/* With the lock held. Returns how many it started. */
static size_t
start_jobs(struct sitting *sitting, struct job *jobs, size_t count)
{
	pthread_attr_t attributes;
	size_t started = 0;
	int fault = 0;

	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, STACK_BYTES);
	while (started < count && !fault) {
		struct job *job = &jobs[started];

		*job = (struct job){ .sitting = sitting,
				     .activity = &sitting->progress.jobs[started] };
		fault = pthread_create(&job->thread, &attributes, work, job);
		started += !fault;
	}
	pthread_attr_destroy(&attributes);
	if (!started)
		queue_stop(&sitting->queue, "start a thread: %s", strerror(fault));
	else if (fault)
		log_warn("only %zu jobs could be started: %s", started, strerror(fault));
	return started;
}

void
jobs_run(struct sitting *sitting, size_t count)
{
	cleanup_free struct job *jobs = xcalloc(count, sizeof(*jobs));
	cleanup_free struct activity *activities = xcalloc(count, sizeof(*activities));
	struct progress *progress = &sitting->progress;
	bool told = false;

	progress->jobs = activities;
	progress->job_count = count;
	progress->started = clock_ms();
	pthread_mutex_lock(&sitting->lock);
	size_t started = sitting->live_jobs = start_jobs(sitting, jobs, count);
	while (sitting->live_jobs) {
		if (cancel_requested() && !told) {
			log_info("stopping: clearing away the VMs, and sealing what is done");
			told = true;
		}
		progress_draw(progress);
		wait_for_change(sitting);
	}
	pthread_mutex_unlock(&sitting->lock);
	log_status(NULL);

	for (size_t i = 0; i < started; i++)
		pthread_join(jobs[i].thread, NULL);
	if (cancel_requested() && progress->done < progress->total)
		queue_stop(&sitting->queue, "interrupted");
	progress->jobs = NULL;
	progress->job_count = 0;
}
