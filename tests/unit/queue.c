#include "runner/run/queue.h"
#include "tests/unit/unit.h"

#define HOUR_MS INT64_C(3600000)

#define SCORED "{\"status\": \"scored\", \"score\": 1, \"usage\": {\"calls\": 1}}"
#define FAULT(cause, error)                                                                        \
	"{\"status\": \"infra_error\", \"cause\": \"" cause "\", \"error\": \"" error "\"}"
#define PROVIDER_DOWN FAULT("provider", "the provider answered 503")
#define NO_VERDICT "{\"status\": \"grader_error\", \"error\": \"no verdict\"}"

static struct experiment experiments[50];
static struct agent agent;
static struct run run;
static struct queue queue;
static int64_t now;
static size_t tries;

/* One trial for each experiment and model. */
static void
plan(size_t count, const char *const *models)
{
	run = (struct run){ RUN_DEFAULTS };
	for (size_t i = 0; i < count; i++)
		for (const char *const *model = models; *model; model++)
			run_add(&run, &experiments[i], &agent, *model, 1);
	queue_init(&queue, &run);
	now = 0;
	tries = 0;
}

static int
forget(void **state)
{
	(void)state;
	queue_free(&queue);
	run_free(&run);
	return 0;
}

static bool
finish(ssize_t index, const char *text)
{
	struct error err;
	cleanup_json json_object *result = json_parse(text, strlen(text), &err);

	assert_true(index >= 0);
	return queue_finish(&queue, (size_t)index, result, now);
}

/* Runs the queue dry with one job, at a second a try. */
static void
drain(const char *(*outcome)(size_t index))
{
	for (ssize_t next; (next = queue_take(&queue, now)) != QUEUE_END; now += 1000) {
		assert_true(now < 24 * HOUR_MS);
		if (next != QUEUE_WAIT) {
			tries++;
			finish(next, outcome((size_t)next));
		}
	}
}

TEST(trials_start_in_order_and_once)
{
	plan(3, STRINGS("m"));
	for (ssize_t i = 0; i < 3; i++)
		assert_int_equal(queue_take(&queue, now), i);
	assert_int_equal(queue_take(&queue, now), QUEUE_WAIT);
	for (ssize_t i = 0; i < 3; i++)
		assert_false(finish(i, SCORED));
	assert_int_equal(queue_take(&queue, now), QUEUE_END);
}

static const char *
one_broken(size_t index)
{
	return index == 1 ? FAULT("backend", "start: setup failed") : SCORED;
}

TEST(one_broken_experiment_gets_three_tries_and_stops_nothing)
{
	plan(10, STRINGS("m"));
	drain(one_broken);
	assert_int_equal(tries, 9 + (1 + RUN_RETRIES));
	assert_int_equal(queue.finals, 9);
	assert_null(queue.reason);
}

static const char *
all_broken(size_t index)
{
	return index % 2 ? FAULT("backend", "clone VM 101: no room")
			 : FAULT("backend", "clone VM 20a: no room");
}

TEST(a_run_in_which_all_fails_alike_stops_early)
{
	plan(50, STRINGS("m"));
	drain(all_broken);
	assert_in_range(tries, QUEUE_SAME_FAULTS, QUEUE_SAME_FAULTS * (1 + RUN_RETRIES));
	assert_contains(queue.reason, "in the same way: clone VM");
}

static const char *
no_verdict(size_t index)
{
	(void)index;
	return NO_VERDICT;
}

TEST(a_grader_that_never_gives_a_verdict_stops_the_run)
{
	plan(50, STRINGS("m"));
	drain(no_verdict);
	assert_int_equal(tries, QUEUE_SAME_VERDICTLESS);
	assert_contains(queue.reason, "no verdict");
}

TEST(a_resumed_run_gets_past_that_stop)
{
	plan(50, STRINGS("m"));
	queue_skip(&queue, 0);
	drain(no_verdict);
	assert_int_equal(tries, 49);
}

static const char *
provider_outage(size_t index)
{
	(void)index;
	return now > 2000 && now < HOUR_MS / 2 ? PROVIDER_DOWN : SCORED;
}

TEST(half_an_hour_without_the_provider_loses_no_trial)
{
	plan(6, STRINGS("m"));
	drain(provider_outage);
	assert_int_equal(queue.finals, 6);
	assert_in_range(tries, 7, 6 + 2 + QUEUE_PROBES);
	assert_null(queue.reason);
}

static const char *
backend_outage(size_t index)
{
	(void)index;
	return now > 2000 && now < HOUR_MS / 2 ? FAULT("backend", "clone: backend: no route")
					       : SCORED;
}

TEST(nor_does_half_an_hour_without_the_backend)
{
	plan(20, STRINGS("m"));
	drain(backend_outage);
	assert_int_equal(queue.finals, 20);
	assert_null(queue.reason);
}

TEST(while_a_provider_is_down_one_trial_starts_at_a_time)
{
	plan(10, STRINGS("m"));
	for (int i = 0; i < 2; i++)
		assert_true(finish(queue_take(&queue, now), PROVIDER_DOWN));
	assert_int_equal(queue_take(&queue, now), QUEUE_WAIT);
	now += 10000;
	ssize_t probe = queue_take(&queue, now);
	assert_int_equal(queue_take(&queue, now), QUEUE_WAIT);
	finish(probe, SCORED);
	for (int i = 0; i < 9; i++)
		assert_true(queue_take(&queue, now) >= 0);
}

static const char *
one_provider_dies(size_t index)
{
	return index > 1 && index % 2 ? PROVIDER_DOWN : SCORED;
}

TEST(a_provider_that_stays_down_holds_up_no_other_and_is_given_up)
{
	plan(30, STRINGS("up", "down"));
	drain(one_provider_dies);
	assert_int_equal(queue.finals, 31);
	assert_in_range(now, HOUR_MS / 2, 2 * HOUR_MS);
	assert_in_range(tries, 31 + QUEUE_PROBES, 31 + 2 * QUEUE_PROBES);
	assert_contains(queue.reason, "the provider of down stayed down");
}

static const char *
costly_fault(size_t index)
{
	return index ? "{\"status\": \"infra_error\", \"cause\": \"provider\", \"usage\": "
		       "{\"usd\": 1}}"
		     : SCORED;
}

TEST(tries_that_cost_money_count_even_in_an_outage)
{
	plan(2, STRINGS("m"));
	drain(costly_fault);
	assert_int_equal(tries, 1 + (1 + RUN_RETRIES));
}

TEST(a_key_that_never_worked_stops_the_run_at_once)
{
	plan(5, STRINGS("m"));
	assert_false(finish(queue_take(&queue, now), FAULT("provider", "it answered 401")));
	assert_int_equal(queue_take(&queue, now), QUEUE_END);
	assert_contains(queue.reason, "refuses the key");
}

TEST(one_nap_of_the_controller_does_not_stop_the_run)
{
	plan(8, STRINGS("m"));
	for (ssize_t i = 0; i < 8; i++)
		assert_int_equal(queue_take(&queue, now), i);
	now += HOUR_MS;
	for (ssize_t i = 0; i < 8; i++)
		assert_true(finish(i, FAULT("controller", "the controller slept")));
	assert_null(queue.reason);
}

TEST(a_cap_stops_the_run)
{
	plan(5, STRINGS("m"));
	assert_false(finish(queue_take(&queue, now),
			    "{\"status\": \"cancelled\", \"cause\": \"day_cap\"}"));
	assert_int_equal(queue_take(&queue, now), QUEUE_END);
	assert_contains(queue.reason, "usd_per_day");
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_teardown(trials_start_in_order_and_once, forget),
		cmocka_unit_test_teardown(one_broken_experiment_gets_three_tries_and_stops_nothing,
					  forget),
		cmocka_unit_test_teardown(a_run_in_which_all_fails_alike_stops_early, forget),
		cmocka_unit_test_teardown(a_grader_that_never_gives_a_verdict_stops_the_run,
					  forget),
		cmocka_unit_test_teardown(a_resumed_run_gets_past_that_stop, forget),
		cmocka_unit_test_teardown(half_an_hour_without_the_provider_loses_no_trial, forget),
		cmocka_unit_test_teardown(nor_does_half_an_hour_without_the_backend, forget),
		cmocka_unit_test_teardown(while_a_provider_is_down_one_trial_starts_at_a_time,
					  forget),
		cmocka_unit_test_teardown(
			a_provider_that_stays_down_holds_up_no_other_and_is_given_up, forget),
		cmocka_unit_test_teardown(tries_that_cost_money_count_even_in_an_outage, forget),
		cmocka_unit_test_teardown(a_key_that_never_worked_stops_the_run_at_once, forget),
		cmocka_unit_test_teardown(one_nap_of_the_controller_does_not_stop_the_run, forget),
		cmocka_unit_test_teardown(a_cap_stops_the_run, forget),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
