/* A Packages index, which must split the same way wherever its blocks end. */
#include <stdint.h>
#include <string.h>

#include "common/fs.h"
#include "runner/packages/deb.h"
#include "runner/packages/stanza.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static int
visit(const char *stanza, void *seen, struct error *err)
{
	cleanup_json json_object *deb = deb_describe(stanza, err);
	cleanup_buf struct buf relations = { 0 };

	deb_add_relations(stanza, &relations);
	/* A blank line would let one package's fields start another's stanza. */
	if (strstr(buf_str(&relations), "\n\n") || (deb && !path_is_inside(json_str(deb, "path"))))
		abort();
	buf_printf(seen, "%s\n", stanza);
	return 0;
}

static int
split(const char *text, size_t len, size_t first, struct buf *seen)
{
	CLEANUP(stanza_reader_free)
	struct stanza_reader reader = { .visit = visit, .context = seen };
	struct error err;

	if (stanza_feed(&reader, text, first, &err) < 0 ||
	    stanza_feed(&reader, text + first, len - first, &err) < 0)
		return -1;
	return stanza_finish(&reader, &err);
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	cleanup_buf struct buf whole = { 0 };
	cleanup_buf struct buf halves = { 0 };

	if (split((const char *)data, size, 0, &whole) == 0 &&
	    (split((const char *)data, size, size / 2, &halves) < 0 ||
	     strcmp(buf_str(&whole), buf_str(&halves)) != 0))
		abort();
	return 0;
}
