/* From trials to figures. The experiment is the unit: its repeats are averaged first. */
#include "runner/report/report.h"

#include <math.h>
#include <string.h>

#include "common/text.h"
#include "runner/report/statistics.h"

/* With more contenders than this, each is compared with the best alone. */
#define ALL_PAIRS_MAX 20

/* One contender's counted trials of one experiment. */
struct cell {
	const char *experiment;
	size_t tries;
	size_t passes;
	double score;
};

/* An agent with a model. */
struct contender {
	const struct outcome *outcomes;
	size_t count;
	struct cell *cells; /* sorted by experiment */
	size_t cell_count;
	struct estimate score;
};

static int
by_label_and_experiment(const void *left, const void *right)
{
	const struct outcome *a = left;
	const struct outcome *b = right;
	int order = strcmp(a->label, b->label);

	return order ? order : strcmp(a->experiment, b->experiment);
}

static int
best_first(const void *left, const void *right)
{
	const struct contender *a = left;
	const struct contender *b = right;
	double lead = (a->cell_count ? a->score.mean : -1) - (b->cell_count ? b->score.mean : -1);

	return lead != 0 ? (lead < 0) - (lead > 0) : strcmp(a->outcomes->label, b->outcomes->label);
}

static void
fill_cells(struct contender *contender)
{
	cleanup_free double *scores = xcalloc(contender->count, sizeof(*scores));
	struct cell *cell = NULL;

	contender->cells = xcalloc(contender->count, sizeof(*contender->cells));
	for (size_t i = 0; i < contender->count; i++) {
		const struct outcome *outcome = &contender->outcomes[i];

		if (!outcome->counted)
			continue;
		if (!cell || !text_equal(cell->experiment, outcome->experiment))
			cell = &contender->cells[contender->cell_count++];
		cell->experiment = outcome->experiment;
		cell->tries++;
		cell->passes += outcome->passed;
		cell->score += outcome->score;
	}
	for (size_t i = 0; i < contender->cell_count; i++)
		scores[i] = contender->cells[i].score /= (double)contender->cells[i].tries;
	contender->score = estimate_mean(scores, contender->cell_count, 0, 1);
}

static void
set_estimate(json_object *object, const struct estimate *estimate)
{
	json_set_number(object, "mean", estimate->mean);
	json_set_number(object, "standard_error", estimate->standard_error);
	json_set_number(object, "low", estimate->low);
	json_set_number(object, "high", estimate->high);
}

/* Every k to 10, then 20 to 100 in tens, and so on, and the last. */
static size_t
next_k(size_t k, size_t last)
{
	size_t step = 1;

	while (step * 10 <= k)
		step *= 10;
	return k < last && k + step > last ? last : k + step;
}

static json_object *
describe_pass_at_k(const struct contender *contender)
{
	json_object *list = json_object_new_array();
	size_t most = 0;

	for (size_t i = 0; i < contender->cell_count; i++)
		if (contender->cells[i].tries > most)
			most = contender->cells[i].tries;
	for (size_t k = 1; k <= most; k = next_k(k, most)) {
		json_object *entry = json_append(list, json_object_new_object());
		int64_t experiments = 0;
		double sum = 0;

		for (size_t i = 0; i < contender->cell_count; i++)
			if (contender->cells[i].tries >= k) {
				sum += pass_at_k(contender->cells[i].tries,
						 contender->cells[i].passes, k);
				experiments++;
			}
		json_set_int(entry, "k", (int64_t)k);
		json_set_number(entry, "value", sum / (double)experiments);
		json_set_int(entry, "experiments", experiments);
	}
	return list;
}

static void
count_one(json_object *counts, const char *key)
{
	json_set_int(counts, key, json_int(counts, key, 0) + 1);
}

static void
add_metrics(json_object *means, json_object *metrics)
{
	if (!json_object_is_type(metrics, json_type_object))
		return;
	json_object_object_foreach (metrics, name, value) {
		json_object *entry = json_get(means, name);

		if (!json_is_number(value))
			continue;
		if (!entry)
			entry = json_set(means, name, json_object_new_object());
		double mean = json_number(entry, "mean", 0);
		double trials = json_number(entry, "trials", 0) + 1;
		json_set_number(entry, "mean",
				mean + (json_object_get_double(value) - mean) / trials);
		count_one(entry, "trials");
	}
}

static void
set_counts(json_object *entry, const struct contender *contender)
{
	json_object *statuses = json_set(entry, "statuses", json_object_new_object());
	json_object *ends = json_set(entry, "agent_ends", json_object_new_object());
	json_object *metrics = json_set(entry, "metrics", json_object_new_object());

	for (const char *const *key = STRINGS("counted", "solved", "flagged", "tests_exposed");
	     *key; key++)
		json_set_int(entry, *key, 0);
	for (size_t i = 0; i < contender->count; i++) {
		const struct outcome *outcome = &contender->outcomes[i];

		count_one(statuses, json_str(outcome->row, "status"));
		if (!outcome->counted)
			continue;
		count_one(entry, "counted");
		if (outcome->passed)
			count_one(entry, "solved");
		if (json_count(json_get(outcome->row, "flags")))
			count_one(entry, "flagged");
		if (json_flag(outcome->row, "tests_exposed", false))
			count_one(entry, "tests_exposed");
		if (json_str(outcome->row, "agent_end"))
			count_one(ends, json_str(outcome->row, "agent_end"));
		add_metrics(metrics, json_get(outcome->row, "metrics"));
	}
}

/* Failures are part of what a solution costs. A broken host is not. */
static void
set_cost(json_object *entry, const struct contender *contender, const char *unit)
{
	cleanup_free char *per_trial = xasprintf("%s_per_trial", unit);
	cleanup_free char *per_solved = xasprintf("%s_per_solved", unit);
	double trials = json_number(entry, "counted", 0);
	double solved = json_number(entry, "solved", 0);
	double sum = 0;

	for (size_t i = 0; i < contender->count; i++)
		if (contender->outcomes[i].counted)
			sum += json_number(contender->outcomes[i].row, unit, 0);
	json_set_number(entry, unit, sum);
	json_set_number(entry, per_trial, trials > 0 ? sum / trials : NAN);
	json_set_number(entry, per_solved, solved > 0 ? sum / solved : NAN);
}

static json_object *
describe_contender(const struct contender *contender)
{
	json_object *entry = json_object_new_object();

	for (const char *const *key = STRINGS("label", "agent", "model"); *key; key++)
		json_set_str(entry, *key, json_str(contender->outcomes->row, *key));
	json_set_int(entry, "experiments", (int64_t)contender->cell_count);
	json_set_int(entry, "trials", (int64_t)contender->count);
	set_estimate(json_set(entry, "score", json_object_new_object()), &contender->score);
	json_set(entry, "pass_at_k", describe_pass_at_k(contender));
	set_counts(entry, contender);
	for (const char *const *unit = STRINGS("usd", "tokens", "seconds"); *unit; unit++)
		set_cost(entry, contender, *unit);
	return entry;
}

static void
add_difference(json_object *differences, const struct contender *a, const struct contender *b)
{
	cleanup_free double *leads = xcalloc(b->cell_count + 1, sizeof(*leads));
	size_t shared = 0;
	int64_t wins = 0;
	int64_t losses = 0;

	for (size_t i = 0, j = 0; i < a->cell_count && j < b->cell_count;) {
		int order = strcmp(a->cells[i].experiment, b->cells[j].experiment);

		if (order == 0) {
			leads[shared] = a->cells[i].score - b->cells[j].score;
			wins += leads[shared] > SCORE_ROUNDING;
			losses += leads[shared++] < -SCORE_ROUNDING;
		}
		i += order <= 0;
		j += order >= 0;
	}
	if (!shared)
		return;

	json_object *entry = json_append(differences, json_object_new_object());
	struct estimate estimate = estimate_mean(leads, shared, -1, 1);
	json_set_str(entry, "a", a->outcomes->label);
	json_set_str(entry, "b", b->outcomes->label);
	json_set_int(entry, "experiments", (int64_t)shared);
	set_estimate(entry, &estimate);
	json_set_bool(entry, "significant", estimate.low > 0 || estimate.high < 0);
	json_set_int(entry, "wins", wins);
	json_set_int(entry, "ties", (int64_t)shared - wins - losses);
	json_set_int(entry, "losses", losses);
}

/* Sorts the outcomes, and returns how many contenders they have. */
static size_t
rank_contenders(struct outcome *outcomes, size_t count, struct contender *contenders)
{
	size_t found = 0;

	qsort(outcomes, count, sizeof(*outcomes), by_label_and_experiment);
	for (size_t i = 0; i < count; i++) {
		if (!i || !text_equal(outcomes[i].label, outcomes[i - 1].label))
			contenders[found++].outcomes = &outcomes[i];
		contenders[found - 1].count++;
	}
	for (size_t i = 0; i < found; i++)
		fill_cells(&contenders[i]);
	qsort(contenders, found, sizeof(*contenders), best_first);
	return found;
}

json_object *
report_make(const struct results *results)
{
	cleanup_free struct outcome *sorted = xcalloc(results->count + 1, sizeof(*sorted));
	cleanup_free struct contender *contenders =
		xcalloc(results->count + 1, sizeof(*contenders));
	json_object *report = json_object_new_object();

	for (size_t i = 0; i < results->count; i++)
		sorted[i] = results->outcomes[i];
	size_t count = rank_contenders(sorted, results->count, contenders);

	json_set_int(report, "format", 1);
	json_set(report, "runs", json_object_get(results->runs));
	json_set_int(report, "not_run", (int64_t)results->not_run);
	json_set_int(report, "earlier_attempts", (int64_t)results->attempts);
	json_set_number(report, "spent_usd", results->spent_usd);

	json_object *agents = json_set(report, "agents", json_object_new_array());
	json_object *differences = json_set(report, "differences", json_object_new_array());
	for (size_t i = 0; i < count; i++) {
		json_append(agents, describe_contender(&contenders[i]));
		for (size_t j = i + 1; j < count && (!i || count <= ALL_PAIRS_MAX); j++)
			add_difference(differences, &contenders[i], &contenders[j]);
		free(contenders[i].cells);
	}
	json_set(report, "trials", json_object_get(results->rows));
	return report;
}
