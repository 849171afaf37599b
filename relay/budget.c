#include "relay/budget.h"

#include <inttypes.h>

/* What is held for a call that has no bound, if the model's context is not known. */
#define UNBOUNDED_TOKENS 1000000

const char *
cap_name(enum cap cap)
{
	static const char *const names[] = { "calls", "tokens", "usd", "run", "day", NULL };

	return names[cap];
}

static int64_t
need(const struct plan *plan, enum cap cap)
{
	return cap == CAP_CALLS ? 1 : cap == CAP_TOKENS ? plan->tokens : plan->pico;
}

static void
set_output(struct plan *plan, const struct demand *demand, const struct rates *rates,
	   int64_t output)
{
	plan->output = output;
	plan->tokens = demand->input + output * demand->answers;
	plan->pico = price_times(demand->input, rates->input) +
		     price_times(output * demand->answers, rates->output);
}

/* The largest output limit that what is left under one cap pays for; negative for none. */
static int64_t
affordable(const struct demand *demand, const struct rates *rates, enum cap cap, int64_t left)
{
	if (cap == CAP_CALLS)
		return left > 0 ? INT64_MAX : -1;

	int64_t rate = cap == CAP_TOKENS ? 1 : rates->output;
	left -= cap == CAP_TOKENS ? demand->input : price_times(demand->input, rates->input);
	return left < 0 ? -1 : rate ? left / rate / demand->answers : INT64_MAX;
}

/* What a hosted tool reads is billed as input, so hold as much of a whole context as there is room
 * for. */
static void
widen(struct plan *plan, const struct demand *demand, const struct model *model,
      const struct room *rooms)
{
	int64_t more = model->max_input ? model->max_input : UNBOUNDED_TOKENS;
	int64_t tokens = plan->tokens + more;
	int64_t pico =
		plan->pico +
		price_times(more, price_worst_rates(&model->price, tokens, demand->caching).input);

	for (enum cap cap = CAP_TOKENS; cap < CAP_NONE; cap++) {
		int64_t free_room = rooms[cap].limit - rooms[cap].spent - rooms[cap].held;

		if (cap == CAP_TOKENS)
			tokens = smaller(tokens, free_room);
		else
			pico = smaller(pico, free_room);
	}
	plan->tokens = tokens;
	plan->pico = pico;
}

static struct rates
worst_rates(const struct demand *demand, const struct model *model)
{
	struct rates rates = price_worst_rates(&model->price, demand->input, demand->caching);

	if (demand->regional) {
		rates.input += (rates.input + 9) / 10;
		rates.output += (rates.output + 9) / 10;
	}
	return rates;
}

struct plan
budget_plan(const struct demand *demand, const struct model *model,
	    const struct room rooms[CAP_NONE])
{
	const struct rates rates = worst_rates(demand, model);
	struct plan plan = { .verdict = PLAN_GO, .cap = CAP_NONE };
	int64_t output = demand->output;

	for (enum cap cap = CAP_CALLS; cap < CAP_NONE; cap++) {
		int64_t most = affordable(demand, &rates, cap, rooms[cap].limit - rooms[cap].spent);

		if (most >= output)
			continue;
		plan.cap = cap;
		output = larger(most, demand->least_output);
		if (most < demand->least_output) {
			plan.verdict = PLAN_REFUSE;
			break;
		}
	}
	set_output(&plan, demand, &rates, output);

	for (enum cap cap = CAP_CALLS; plan.verdict == PLAN_GO && cap < CAP_NONE; cap++) {
		if (need(&plan, cap) > rooms[cap].limit - rooms[cap].spent - rooms[cap].held) {
			plan.verdict = PLAN_WAIT;
			plan.cap = cap;
		}
	}
	if (plan.verdict == PLAN_GO && demand->unbounded)
		widen(&plan, demand, model, rooms);
	return plan;
}

char *
budget_explain(const struct plan *plan, const struct room rooms[CAP_NONE])
{
	const struct room *room = &rooms[plan->cap];
	int64_t left = larger(0, room->limit - room->spent);

	if (plan->cap == CAP_CALLS)
		return xasprintf("the trial's cap on calls (%" PRId64 ") is reached", room->limit);
	if (plan->cap == CAP_TOKENS)
		return xasprintf("the trial's cap on tokens (%" PRId64 ") is reached: %" PRId64
				 " are left, and this call could take %" PRId64,
				 room->limit, left, plan->tokens);
	return xasprintf("the %s's cap on usd ($%.6g) is reached: $%.6f is left, and this call "
			 "could cost $%.6f",
			 plan->cap == CAP_USD ? "trial" : cap_name(plan->cap),
			 pico_to_usd(room->limit), pico_to_usd(left), pico_to_usd(plan->pico));
}
