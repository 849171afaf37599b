#include "runner/audit/unpack.h"

#include <archive.h>
#include <archive_entry.h>
#include <string.h>

#include "common/cancel.h"

#define BLOCK 65536
#define MEMBER_COST 512 /* so that endless empty members reach the limit too */

bool
unpack_recognises(const char *start, size_t len)
{
	static const char *const marks[] = { "\037\213", "BZh", "\3757zXZ", "(\265/\375",
					     "PK\3\4" };

	for (size_t i = 0; i < COUNT_OF(marks); i++)
		if (len >= strlen(marks[i]) && memcmp(start, marks[i], strlen(marks[i])) == 0)
			return true;
	return false;
}

static int
spend(int64_t *total, int64_t bytes, struct error *err)
{
	*total += bytes;
	if (*total > UNPACKED_MAX)
		return error_set(err, "it unpacks to more than 1 GiB");
	return cancel_check(err);
}

static int
scan_members(struct archive *archive, const char *name, struct matcher *matcher, struct error *err)
{
	struct archive_entry *entry = NULL;
	char block[BLOCK];
	int64_t total = 0;
	int result = 0;
	int status = 0;

	while (result == 0 && ((status = archive_read_next_header(archive, &entry)) == ARCHIVE_OK ||
			       status == ARCHIVE_WARN)) {
		const char *member = archive_entry_pathname(entry);
		la_ssize_t got = 0;

		result = spend(&total, MEMBER_COST, err);
		while (result == 0 &&
		       (got = archive_read_data(archive, block, sizeof(block))) > 0) {
			matcher_feed(matcher, block, (size_t)got);
			result = spend(&total, got, err);
		}
		if (member && archive_format(archive) != ARCHIVE_FORMAT_RAW)
			matcher_end(matcher, "%s, as %.200s", name, member);
		else
			matcher_end(matcher, "%s", name);
	}
	return result;
}

int
unpack_scan(int fd, const char *name, struct matcher *matcher, struct error *err)
{
	struct archive *archive = archive_read_new();
	int result = 0;

	archive_read_support_filter_gzip(archive);
	archive_read_support_filter_bzip2(archive);
	archive_read_support_filter_xz(archive);
	archive_read_support_filter_zstd(archive);
	archive_read_support_format_tar(archive);
	archive_read_support_format_zip(archive);
	archive_read_support_format_raw(archive);
	if (lseek(fd, 0, SEEK_SET) == 0 && archive_read_open_fd(archive, fd, BLOCK) == ARCHIVE_OK)
		result = scan_members(archive, name, matcher, err);
	archive_read_free(archive);
	return result;
}
