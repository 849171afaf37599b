/* Taking the keys out of the runner's environment, unread. */
#include "runner/relay/client.h"

#include <openssl/crypto.h>
#include <string.h>

#include "common/text.h"

extern char **environ; /* NOLINT(readability-redundant-declaration): macOS has no header for it */

/* unsetenv alone leaves the text where the kernel put it, and /proc and ps show it from there. */
static void
drop_variable(const char *name)
{
	size_t len = strlen(name);
	char **kept = environ;

	for (char **entry = environ; *entry; entry++) {
		if (strncmp(*entry, name, len) == 0 && (*entry)[len] == '=')
			OPENSSL_cleanse(*entry, strlen(*entry));
		else
			*kept++ = *entry;
	}
	*kept = NULL;
}

static void
drop_source(const char *source)
{
	if (source && text_starts(source, "env:"))
		drop_variable(source + strlen("env:"));
}

void
relay_drop_keys(json_object *config)
{
	static const char *const usual[] = { "OPENAI_API_KEY", "ANTHROPIC_API_KEY",
					     "GEMINI_API_KEY", "GOOGLE_API_KEY" };
	json_object *settings = json_get(config, "relay");

	for (size_t i = 0; i < COUNT_OF(usual); i++)
		drop_variable(usual[i]);
	json_each (provider, json_get(settings, "providers"))
		drop_source(json_str(provider, "key"));
	drop_source(json_str(settings, "admin_token"));
}
