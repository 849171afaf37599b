#include "relay/spool.h"

#include <fcntl.h>

#include "common/fs.h"

#define TAIL_MAX 24000

static void
open_file(struct spool *spool)
{
	cleanup_free char *path = path_join(spool->folder, "spool.XXXXXX");

	spool->fd = mkstemp(path);
	if (spool->fd < 0)
		return;
	unlink(path);
	fcntl(spool->fd, F_SETFD, FD_CLOEXEC);
}

void
spool_add(struct spool *spool, const char *bytes, size_t len)
{
	buf_add(&spool->tail, bytes, len);
	if (spool->tail.len < TAIL_MAX)
		return;
	if (spool->fd < 0)
		open_file(spool);

	ssize_t written = spool->fd < 0 ? -1
					: pwrite(spool->fd, spool->tail.data, spool->tail.len,
						 (off_t)spool->stored);
	if (written <= 0)
		return;
	spool->stored += (size_t)written;
	buf_drop(&spool->tail, (size_t)written);
	if (!spool->tail.len)
		buf_free(&spool->tail);
}

int
spool_read(const struct spool *spool, struct buf *out, struct error *err)
{
	char block[65536];

	for (size_t done = 0; done < spool->stored;) {
		ssize_t got = pread(spool->fd, block, sizeof(block), (off_t)done);

		if (got <= 0)
			return error_errno(err, "read an answer back from %s", spool->folder);
		buf_add(out, block, (size_t)got);
		done += (size_t)got;
	}
	buf_add(out, spool->tail.data, spool->tail.len);
	return 0;
}

void
spool_free(struct spool *spool)
{
	close_fd(&spool->fd);
	buf_free(&spool->tail);
	spool->stored = 0;
}
