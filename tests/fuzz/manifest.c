/* SHA256SUMS from a stranger: each path stays inside, and what is read can be written again. */
#include <stdint.h>
#include <string.h>

#include "common/fs.h"
#include "runner/evidence/manifest.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	CLEANUP(manifest_free) struct manifest first = { 0 };
	CLEANUP(manifest_free) struct manifest second = { 0 };
	cleanup_buf struct buf text = { 0 };
	struct error err;

	if (manifest_parse(&first, (const char *)data, size, &err) < 0)
		return 0;
	for (size_t i = 0; i < first.count; i++)
		manifest_add_line(&text, first.entries[i].hash, first.entries[i].path);
	if (manifest_parse(&second, buf_str(&text), text.len, &err) < 0 ||
	    second.count != first.count)
		abort();
	for (size_t i = 0; i < first.count; i++) {
		const struct manifest_entry *again = manifest_find(&second, first.entries[i].path);

		if (!again || !path_is_inside(again->path) ||
		    strcmp(again->hash, first.entries[i].hash) != 0)
			abort();
	}
	return 0;
}
