#include "runner/experiment/keys.h"

#include <ctype.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <string.h>

#include "common/cancel.h"
#include "common/fs.h"

#define BLOCK_BYTES (256 << 10)
#define KEY_MAX 256 /* of a key, as far as it is looked at */

/* What follows a key's prefix is base64url, with a stretch of letters and digits too long for a
 * word. */
struct shape {
	const char *prefix;
	const char *provider;
	size_t min_len;
	size_t min_stretch;
	bool needs_digit;
};

static const struct shape shapes[] = {
	{ "sk-ant-", "Anthropic", 24, 16, false },  { "sk-proj-", "OpenAI", 24, 16, false },
	{ "sk-svcacct-", "OpenAI", 24, 16, false }, { "sk-or-", "OpenRouter", 24, 16, true },
	{ "sk-", "OpenAI", 32, 20, true },          { "AIza", "Google", 35, 8, false },
	{ "gsk_", "Groq", 40, 40, true },           { "xai-", "xAI", 40, 40, true },
};

/* Each prefix has one of these pairs, by which memchr skips most of a large binary. */
static const struct {
	char byte;
	size_t offset;
	char first;
} anchors[] = { { 'k', 1, 's' }, { 'z', 2, 'A' }, { 'k', 2, 'g' }, { 'x', 0, 'x' } };

struct scan {
	const char *prefix;
	json_object *allowed;
	char *block;
};

static bool
has_shape(const struct shape *shape, const char *text, size_t len)
{
	size_t start = strlen(shape->prefix);
	size_t stretch = 0;
	size_t longest = 0;
	size_t end = start;
	bool digit = false;

	if (len < start || memcmp(text, shape->prefix, start) != 0)
		return false;
	for (; end < len && end < KEY_MAX; end++) {
		unsigned char c = (unsigned char)text[end];

		if (!isalnum(c) && c != '-' && c != '_')
			break;
		stretch = isalnum(c) ? stretch + 1 : 0;
		longest = stretch > longest ? stretch : longest;
		digit |= isdigit(c) != 0;
	}
	if (memmem(text, end, "xxxxxxxx", 8) || memmem(text, end, "XXXXXXXX", 8))
		return false;
	return end - start >= shape->min_len && longest >= shape->min_stretch &&
	       (digit || !shape->needs_digit);
}

static const char *
provider_at(const char *data, size_t len, size_t at)
{
	unsigned char before = at ? (unsigned char)data[at - 1] : ' ';

	/* Within a word or a run of base64, a prefix is chance. */
	if (isalnum(before) || before == '+')
		return NULL;
	for (size_t i = 0; i < COUNT_OF(shapes); i++)
		if (has_shape(&shapes[i], data + at, len - at))
			return shapes[i].provider;
	return NULL;
}

ssize_t
keys_find(const char *data, size_t len, size_t from, size_t to, const char **provider)
{
	ssize_t first = -1;

	for (size_t i = 0; i < COUNT_OF(anchors); i++) {
		size_t offset = anchors[i].offset;

		for (size_t at = from; at < to && at + offset < len; at++) {
			const char *hit =
				memchr(data + at + offset, anchors[i].byte, len - at - offset);

			if (!hit)
				break;
			at = (size_t)(hit - data) - offset;
			const char *found = at < to && data[at] == anchors[i].first
						    ? provider_at(data, len, at)
						    : NULL;
			if (found) {
				*provider = found;
				first = (ssize_t)at;
				to = at;
			}
		}
	}
	return first;
}

static size_t
line_at(int fd, off_t offset, char *block)
{
	size_t line = 1;
	ssize_t got;

	for (off_t at = 0; at < offset && (got = pread(fd, block, BLOCK_BYTES, at)) > 0; at += got)
		for (ssize_t i = 0; i < got && at + i < offset; i++)
			line += block[i] == '\n';
	return line;
}

static int
scan_file(const struct scan *scan, const char *path, const char *relative, struct error *err)
{
	json_each (glob, scan->allowed)
		if (fnmatch(json_as_str(glob), relative, 0) == 0)
			return 0;

	cleanup_close int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	if (fd < 0)
		return error_input_errno(err, "%s", path);
	/* Blocks overlap: by a byte before, for the word's start, and by a key's length after. */
	for (off_t start = 0;; start += BLOCK_BYTES - KEY_MAX - 1) {
		ssize_t got = pread(fd, scan->block, BLOCK_BYTES, start);
		const char *provider = NULL;

		if (got < 0)
			return error_input_errno(err, "%s", path);
		size_t to = got == BLOCK_BYTES ? BLOCK_BYTES - KEY_MAX : (size_t)got;
		ssize_t at = keys_find(scan->block, (size_t)got, start > 0, to, &provider);
		if (at >= 0)
			return error_input(err,
					   "%s:%zu: this looks like an API key (%s), and the agent "
					   "could read it; take it out, or if it is harmless, set "
					   "allow_keys = [ \"%s\" ];",
					   path, line_at(fd, start + at, scan->block), provider,
					   relative);
		if (got < BLOCK_BYTES)
			return 0;
		if (cancel_check(err) < 0)
			return -1;
	}
}

static int
scan_entry(const struct fs_entry *entry, void *context, struct error *err)
{
	const struct scan *scan = context;

	if (!S_ISREG(entry->stat.st_mode))
		return 0;
	cleanup_free char *relative = path_join(scan->prefix, entry->relative);
	return scan_file(scan, entry->path, relative, err);
}

int
keys_check(const char *folder, const char *name, json_object *allowed, struct error *err)
{
	if (json_object_is_type(allowed, json_type_boolean)) {
		if (json_object_get_boolean(allowed))
			return 0;
	} else if (allowed) {
		bool strings = json_object_is_type(allowed, json_type_array);

		json_each (glob, allowed)
			strings &= json_as_str(glob) != NULL;
		if (!strings)
			return settings_error(allowed, err,
					      "\"allow_keys\" must be true, or a list of paths");
	}

	cleanup_free char *path = *name ? path_join(folder, name) : xstrdup(folder);
	cleanup_free char *block = xreallocarray(NULL, BLOCK_BYTES, 1);
	struct scan scan = { name, allowed, block };
	if (fs_is_folder(path))
		return fs_walk(path, scan_entry, &scan, err);
	return fs_is_file(path) ? scan_file(&scan, path, name, err) : 0;
}
