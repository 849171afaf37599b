/* An agent's requirements file: no line that reaches pip is an option, a path or a URL. */
#include <stdint.h>
#include <string.h>

#include "runner/packages/request.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	cleanup_free char *text = xstrndup((const char *)data, size);
	cleanup_strlist struct strlist lines = { 0 };
	struct error err;

	if (request_parse_requirements(text, &lines, &err) < 0)
		return 0;
	for (size_t i = 0; i < lines.count; i++) {
		const char *line = lines.items[i];

		if (strchr("-.", *line) || strpbrk(line, "/\\@$\t\r\n\v\f"))
			abort();
		while ((line = strstr(line, " -")))
			if (strncmp(++line, "--hash=sha256:", 14) != 0)
				abort();
	}
	return 0;
}
