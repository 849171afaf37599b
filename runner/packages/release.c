#include "runner/packages/release.h"

#include <curl/curl.h>
#include <string.h>

#include "common/clock.h"
#include "common/text.h"
#include "runner/packages/stanza.h"

#define CLOCK_SKEW_SECONDS 600

int
release_check_frame(const char *text, size_t len, struct error *err)
{
	static const char *const marks[] = {
		"-----BEGIN PGP SIGNED MESSAGE-----",
		"-----BEGIN PGP SIGNATURE-----",
		"-----END PGP SIGNATURE-----",
	};
	size_t seen = 0;

	for (size_t at = 0; at < len;) {
		const char *line = text + at;
		const char *newline = memchr(line, '\n', len - at);
		size_t width = newline ? (size_t)(newline - line) : len - at;

		at += width + 1;
		width -= width && line[width - 1] == '\r';
		if (seen < COUNT_OF(marks) && width == strlen(marks[seen]) &&
		    memcmp(line, marks[seen], width) == 0)
			seen++;
		else if (seen == 0)
			return error_set(err,
					 "it is not signed, or has text before the signed part");
		else if (width && seen == COUNT_OF(marks))
			return error_set(err, "it has text after its signature");
		else if (width > 1 && line[0] == '-' && line[1] == '-')
			return error_set(err, "it is more than one signed message");
	}
	return seen == COUNT_OF(marks) ? 0 : error_set(err, "it ends before its signature does");
}

static int
check_dates(const char *release, time_t when, struct error *err)
{
	cleanup_free char *date = stanza_field(release, "Date");
	cleanup_free char *until = stanza_field(release, "Valid-Until");
	time_t start = date ? curl_getdate(date, NULL) : -1;
	time_t end = until ? curl_getdate(until, NULL) : when;
	char stamp[CLOCK_STAMP];

	clock_stamp((int64_t)when * 1000, stamp);
	if (start < 0 || end < 0)
		return error_set(err, "it has no valid %s", start < 0 ? "Date" : "Valid-Until");
	if (start > when + CLOCK_SKEW_SECONDS)
		return error_set(err,
				 "it is dated %s, so is not valid yet at %s; is the clock right?",
				 date, stamp);
	if (end < when)
		return error_set(err, "it expired on %s, before %s; the mirror may be out of date",
				 until, stamp);
	return 0;
}

int
release_check(const char *release, const char *suite, time_t when, struct error *err)
{
	cleanup_free char *codename = stanza_field(release, "Codename");
	cleanup_free char *alias = stanza_field(release, "Suite");

	/* One key signs many suites, so the signature alone would let a mirror swap them. */
	if (!text_equal(codename, suite) && !text_equal(alias, suite))
		return error_set(err, "it is for the suite \"%s\", not \"%s\"",
				 codename ? codename : (alias ? alias : ""), suite);
	return check_dates(release, when, err);
}

bool
release_find(const char *release, const char *path, char sha256[SHA256_HEX], int64_t *size)
{
	cleanup_free char *list = stanza_field(release, "SHA256");
	char *lines = NULL;

	for (char *line = list ? strtok_r(list, "\n", &lines) : NULL; line;
	     line = strtok_r(NULL, "\n", &lines)) {
		char *words = NULL;
		const char *hash = strtok_r(line, " \t\r", &words);
		const char *bytes = hash ? strtok_r(NULL, " \t\r", &words) : NULL;
		const char *name = bytes ? strtok_r(NULL, " \t\r", &words) : NULL;

		if (name && text_equal(name, path) && sha256_is_hex(hash) &&
		    text_to_int(bytes, size) && *size >= 0) {
			memcpy(sha256, hash, SHA256_HEX);
			return true;
		}
	}
	return false;
}

bool
release_flag(const char *release, const char *name)
{
	cleanup_free char *value = stanza_field(release, name);

	return text_equal(value, "yes");
}
