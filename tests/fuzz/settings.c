/* A settings file from a stranger, such as an agent's: it is read, or refused with its name. */
#include <stdint.h>

#include "common/settings.h"
#include "common/text.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
const char *__lsan_default_suppressions(void); /* NOLINT: the sanitizer's name */

/* libconfig's own parser loses a string when it meets a syntax error. */
const char *
__lsan_default_suppressions(void) /* NOLINT: the sanitizer's name */
{
	return "leak:libconfig.so\n";
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct error err;
	cleanup_json json_object *root = settings_parse("x.cfg", (const char *)data, size, &err);

	if (root ? !*json_text(root) : !text_starts(err.message, "x.cfg:"))
		abort();
	return 0;
}
