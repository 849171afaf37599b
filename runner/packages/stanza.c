#include "runner/packages/stanza.h"

#include <archive.h>
#include <string.h>
#include <strings.h>

#include "common/cancel.h"

#define FILE_MAX (INT64_C(1) << 30)
#define SPACE " \t\r\n"

static int
end_line(struct stanza_reader *reader, struct error *err)
{
	const char *line = buf_str(&reader->text) + reader->line_start;

	if (line[strspn(line, SPACE)]) {
		reader->line_start = reader->text.len;
		return 0;
	}
	buf_truncate(&reader->text, reader->line_start);

	int result = reader->text.len ? reader->visit(reader->text.data, reader->context, err) : 0;
	buf_truncate(&reader->text, 0);
	reader->line_start = 0;
	return result;
}

int
stanza_feed(struct stanza_reader *reader, const char *data, size_t len, struct error *err)
{
	if (memchr(data, '\0', len))
		return error_set(err, "it holds a NUL byte");
	while (len) {
		const char *newline = memchr(data, '\n', len);
		size_t taken = newline ? (size_t)(newline - data) + 1 : len;

		if (reader->text.len + taken > STANZA_MAX)
			return error_set(err, "a stanza is larger than %d bytes", STANZA_MAX);
		buf_add(&reader->text, data, taken);
		if (newline && end_line(reader, err) < 0)
			return -1;
		data += taken;
		len -= taken;
	}
	return 0;
}

int
stanza_finish(struct stanza_reader *reader, struct error *err)
{
	return stanza_feed(reader, "\n\n", 2, err);
}

void
stanza_reader_free(struct stanza_reader *reader)
{
	buf_free(&reader->text);
}

/* The start of the field after this one, or the end of the text. */
static const char *
next_field(const char *field)
{
	do {
		const char *newline = strchr(field, '\n');

		field = newline ? newline + 1 : field + strlen(field);
	} while (*field == ' ' || *field == '\t');
	return field;
}

static bool
is_named(const char *field, const char *name)
{
	return (*field | 0x20) == (*name | 0x20) && strncasecmp(field, name, strlen(name)) == 0 &&
	       field[strlen(name)] == ':';
}

char *
stanza_field(const char *stanza, const char *name)
{
	while (*stanza && !is_named(stanza, name))
		stanza = next_field(stanza);
	if (!*stanza)
		return NULL;

	const char *start = stanza + strlen(name) + 1;
	const char *end = next_field(stanza);
	while (start < end && strchr(SPACE, *start))
		start++;
	while (start < end && strchr(SPACE, end[-1]))
		end--;
	return xstrndup(start, (size_t)(end - start));
}

void
stanza_select(const char *stanza, const char *const *names, struct buf *out)
{
	while (*stanza) {
		const char *next = next_field(stanza);

		for (const char *const *name = names; *name; name++)
			if (is_named(stanza, *name))
				buf_add(out, stanza, (size_t)(next - stanza));
		stanza = next;
	}
}

static void
close_file(struct archive **file)
{
	archive_read_free(*file);
}

static int
file_error(struct archive *file, struct error *err)
{
	const char *reason = archive_error_string(file);

	return error_set(err, "%s", reason ? reason : "it is damaged");
}

int
stanza_read_file(const char *path, stanza_visitor *visit, void *context, struct error *err)
{
	CLEANUP(stanza_reader_free)
	struct stanza_reader reader = { .visit = visit, .context = context };
	CLEANUP(close_file) struct archive *file = archive_read_new();
	struct archive_entry *entry;
	char block[65536];
	int64_t total = 0;
	la_ssize_t got;

	archive_read_support_filter_xz(file);
	archive_read_support_filter_gzip(file);
	archive_read_support_format_empty(file);
	archive_read_support_format_raw(file);
	if (archive_read_open_filename(file, path, sizeof(block)) != ARCHIVE_OK)
		return file_error(file, err);

	int opened = archive_read_next_header(file, &entry);
	if (opened != ARCHIVE_OK)
		return opened == ARCHIVE_EOF ? 0 : file_error(file, err);
	while ((got = archive_read_data(file, block, sizeof(block))) > 0) {
		total += got;
		if (total > FILE_MAX)
			return error_set(err, "it unpacks to more than 1 GiB");
		if (cancel_check(err) < 0 || stanza_feed(&reader, block, (size_t)got, err) < 0)
			return -1;
	}
	return got < 0 ? file_error(file, err) : stanza_finish(&reader, err);
}
