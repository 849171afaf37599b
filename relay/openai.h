/* What OpenAI's two dialects share. */
#ifndef LABRUN_RELAY_OPENAI_H
#define LABRUN_RELAY_OPENAI_H

#include "relay/dialect.h"
#include "relay/rule.h"

/* Top-level fields of both. */
extern const struct rule openai_rules[];

/* Keeps the account's own defaults from choosing a dearer tier. */
void openai_pin_tier(const struct dispatch *dispatch, json_object *body);
/* Reads a usage object whose counts are named INPUT_tokens and OUTPUT_tokens. False if it has none.
 */
bool openai_read_usage(struct meter *meter, json_object *usage, const char *input,
		       const char *output);

#endif
