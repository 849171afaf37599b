/* The language of the dialects' allow-lists. */
#ifndef LABRUN_RELAY_RULE_H
#define LABRUN_RELAY_RULE_H

#include "relay/inspect.h"

enum rule_kind {
	RULE_PLAIN,   /* a scalar, or a list of them */
	RULE_DATA,    /* anything: the provider only shows it to the model */
	RULE_SCHEMA,  /* a JSON schema, with no reference to a URL */
	RULE_CHOICE,  /* one of the strings in text, or a list of them */
	RULE_OBJECT,  /* an object with these members, a list of such, or a scalar in their place */
	RULE_TYPED,   /* the same, but its "type" picks one of the rules, which is applied to it */
	RULE_REFUSED, /* unless it is empty or false; text says why */
	RULE_CHECKED, /* by the function alone */
	RULE_DROPPED, /* what an SDK adds to an answer, and sends back with it */
};

typedef int rule_check(struct inspection *inspection, json_object *value, struct error *err);

/* One row of a list. A row with no names ends the list, which may go on with its rules. */
struct rule {
	/* Parted by spaces. A final * matches any rest, and "-" a missing type. */
	const char *names;
	enum rule_kind kind;
	const struct rule *rules;
	const char *text;
	rule_check *check; /* for an object: called on it once its members have passed */
};

#define PLAIN(names)                                                                               \
	{                                                                                          \
		names, RULE_PLAIN, NULL, NULL, NULL                                                \
	}
#define DATA(names)                                                                                \
	{                                                                                          \
		names, RULE_DATA, NULL, NULL, NULL                                                 \
	}
#define DROPPED(names)                                                                             \
	{                                                                                          \
		names, RULE_DROPPED, NULL, NULL, NULL                                              \
	}
#define SCHEMA(names)                                                                              \
	{                                                                                          \
		names, RULE_SCHEMA, NULL, NULL, NULL                                               \
	}
#define CHOICE(names, values)                                                                      \
	{                                                                                          \
		names, RULE_CHOICE, NULL, values, NULL                                             \
	}
#define OBJECT(names, rules)                                                                       \
	{                                                                                          \
		names, RULE_OBJECT, rules, NULL, NULL                                              \
	}
#define OBJECT_THEN(names, rules, check)                                                           \
	{                                                                                          \
		names, RULE_OBJECT, rules, NULL, check                                             \
	}
#define TYPED(names, rules)                                                                        \
	{                                                                                          \
		names, RULE_TYPED, rules, NULL, NULL                                               \
	}
#define REFUSED(names, why)                                                                        \
	{                                                                                          \
		names, RULE_REFUSED, NULL, why, NULL                                               \
	}
#define CHECKED(names, check)                                                                      \
	{                                                                                          \
		names, RULE_CHECKED, NULL, NULL, check                                             \
	}
#define END                                                                                        \
	{                                                                                          \
		NULL, RULE_PLAIN, NULL, NULL, NULL                                                 \
	}
#define END_WITH(rules)                                                                            \
	{                                                                                          \
		NULL, RULE_PLAIN, rules, NULL, NULL                                                \
	}
/* A short list, written in place. */
#define RULES(...) ((const struct rule[]){ __VA_ARGS__, END })

#define WHY_NETWORK "would have the provider reach the network or run code"
#define WHY_STATE "would have the provider store something, or read what it has stored"
#define WHY_PRICE "would change the price"

/* Applies a list of rules to an object's members. */
int rules_apply(struct inspection *inspection, const struct rule *rules, json_object *object,
		struct error *err);
/* Applies one rule to a value, which goes by this name in a refusal and in relay.allow. */
int rule_apply(struct inspection *inspection, const struct rule *rule, const char *name,
	       json_object *value, struct error *err);
bool names_match(const char *names, const char *name);
bool allow_has(const struct strlist *allow, const char *name);
/* Passes only if the config allows the name. */
int rule_refuse(struct inspection *inspection, const char *name, const char *why,
		struct error *err);

/* Checks that the dialects share, in checks.c. */
rule_check check_cache_control;
rule_check check_image_url;
rule_check check_file_data;
rule_check check_reasoning_blob;
rule_check check_store;
/* A file in base64, given its media type. */
int check_inline(struct inspection *inspection, const char *media_type, const char *data,
		 struct error *err);
/* Takes the number of answers from a field, if it is there. */
int check_answers(struct inspection *inspection, json_object *object, const char *field,
		  struct error *err);
/* Lowers the wanted output to a field's value, if it is there. */
int check_limit(struct inspection *inspection, json_object *object, const char *field,
		struct error *err);

#endif
