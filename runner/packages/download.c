#include "runner/packages/download.h"

#include <ctype.h>
#include <curl/curl.h>
#include <fcntl.h>
#include <inttypes.h>
#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

#include "common/cancel.h"
#include "common/clock.h"
#include "common/fs.h"
#include "common/log.h"
#include "common/text.h"
#include "runner/packages/store.h"

#define WORKERS 6
#define TRIES 4
#define FIRST_PAUSE_MS 250
#define STALL_SECONDS 60L
#define MEGABYTES(bytes) (ceil((double)(bytes) / 1e5) / 10)

enum outcome {
	FETCHED = 0,
	REFUSED = -1,
	ABSENT = DOWNLOAD_ABSENT,
	TRY_AGAIN = -3,
};

struct batch {
	const struct origins *origins;
	const struct download **files;
	size_t count;
	int64_t total_bytes;
	atomic_size_t next;
	atomic_size_t done;
	_Atomic int64_t bytes;
	_Atomic int64_t shown_ms;
	atomic_int result; /* the first failure, whose thread sets err */
	struct error *err;
};

struct transfer {
	struct batch *batch;
	CURL *curl;
	const char *path;
	const char *sha256; /* NULL if size is only a limit */
	int64_t size;
	int fd;
	int64_t received;
	struct sha256 hash;
	struct error *err;
};

void
download_add_url(struct strlist *urls, const char *base, const char *path)
{
	cleanup_buf struct buf url = { 0 };

	buf_printf(&url, "%s/", base);
	for (const unsigned char *c = (const unsigned char *)path; *c; c++)
		buf_printf(&url, isalnum(*c) || strchr("/._-~", *c) ? "%c" : "%%%02X", *c);
	strlist_add(urls, url.data);
}

char *
download_shown(const char *url)
{
	const char *scheme_end = strstr(url, "://");
	const char *host = scheme_end ? scheme_end + 3 : url;
	const char *shown = host;

	for (const char *c = host; *c && *c != '/'; c++)
		if (*c == '@')
			shown = c + 1;
	return xasprintf("%.*s%s", (int)(host - url), url, shown);
}

static size_t
on_data(char *data, size_t one, size_t len, void *context)
{
	struct transfer *transfer = context;

	(void)one;
	transfer->received += (int64_t)len;
	transfer->batch->bytes += (int64_t)len;
	if (transfer->received > transfer->size) {
		error_set(transfer->err, "it is larger than %" PRId64 " bytes", transfer->size);
		return 0;
	}
	sha256_add(&transfer->hash, data, len);
	return fs_write_all(transfer->fd, data, len, transfer->err) < 0 ? 0 : len;
}

static int
on_progress(void *context, curl_off_t a, curl_off_t b, curl_off_t c, curl_off_t d)
{
	struct batch *batch = context;
	int64_t shown_ms = batch->shown_ms;

	(void)a, (void)b, (void)c, (void)d;
	if (batch->count && clock_ms() - shown_ms > 200 &&
	    atomic_compare_exchange_strong(&batch->shown_ms, &shown_ms, clock_ms())) {
		cleanup_free char *line = xasprintf(
			"downloading: %zu of %zu files, %.1f of %.1f MB", (size_t)batch->done,
			batch->count, MEGABYTES(batch->bytes), MEGABYTES(batch->total_bytes));

		log_status(line);
	}
	return cancel_requested() || batch->result != FETCHED;
}

static CURL *
open_client(struct batch *batch)
{
	const char *proxy = json_str(batch->origins->settings, "proxy");
	CURL *curl = curl_easy_init();

	if (!curl)
		abort();
	curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
	curl_easy_setopt(curl, CURLOPT_USERAGENT, "labrun/" PACKAGE_VERSION);
	curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https,file");
	curl_easy_setopt(curl, CURLOPT_REDIR_PROTOCOLS_STR, "http,https");
	curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, 1L);
	curl_easy_setopt(curl, CURLOPT_MAXREDIRS, 10L);
	curl_easy_setopt(curl, CURLOPT_FAILONERROR, 1L);
	curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, STALL_SECONDS / 2);
	curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 100L);
	curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, STALL_SECONDS);
	curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_data);
	curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, on_progress);
	curl_easy_setopt(curl, CURLOPT_XFERINFODATA, batch);
	curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
	if (proxy)
		curl_easy_setopt(curl, CURLOPT_PROXY, proxy);
	if (batch->origins->ca_file)
		curl_easy_setopt(curl, CURLOPT_CAINFO, batch->origins->ca_file);
	return curl;
}

static enum outcome
explain(const struct transfer *transfer, CURLcode code)
{
	long status = 0;

	if (cancel_check(transfer->err) < 0 || code == CURLE_WRITE_ERROR)
		return REFUSED;
	if (code == CURLE_HTTP_RETURNED_ERROR) {
		curl_easy_getinfo(transfer->curl, CURLINFO_RESPONSE_CODE, &status);
		error_set(transfer->err, "the server answered %ld", status);
		if (status == 404 || status == 410)
			return ABSENT;
		return status >= 500 || status == 408 || status == 429 ? TRY_AGAIN : REFUSED;
	}
	error_set(transfer->err, "%s",
		  code == CURLE_PARTIAL_FILE ? "the download was cut short"
					     : curl_easy_strerror(code));
	if (code == CURLE_FILE_COULDNT_READ_FILE)
		return ABSENT;
	return code == CURLE_ABORTED_BY_CALLBACK || code == CURLE_PEER_FAILED_VERIFICATION
		       ? REFUSED
		       : TRY_AGAIN;
}

static enum outcome
try_once(struct transfer *transfer, const char *url)
{
	cleanup_close int fd = open(transfer->path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
	char actual[SHA256_HEX];

	if (fd < 0)
		return error_errno(transfer->err, "%s", transfer->path);
	transfer->fd = fd;
	transfer->batch->bytes -= transfer->received;
	transfer->received = 0;
	sha256_begin(&transfer->hash);
	curl_easy_setopt(transfer->curl, CURLOPT_URL, url);
	curl_easy_setopt(transfer->curl, CURLOPT_WRITEDATA, transfer);

	CURLcode code = curl_easy_perform(transfer->curl);
	if (code != CURLE_OK)
		return explain(transfer, code);
	if (close(steal_fd(&fd)) < 0)
		return error_errno(transfer->err, "%s", transfer->path);
	if (!transfer->sha256)
		return FETCHED;
	if (transfer->received < transfer->size) {
		error_set(transfer->err,
			  "the download was cut short: %" PRId64 " of %" PRId64 " bytes",
			  transfer->received, transfer->size);
		return TRY_AGAIN;
	}
	sha256_end(&transfer->hash, actual);
	if (!text_equal(actual, transfer->sha256))
		return error_set(transfer->err, "its SHA-256 is %s, but %s was signed", actual,
				 transfer->sha256);
	return FETCHED;
}

static int
fetch(struct transfer *transfer, const char *url)
{
	cleanup_free char *shown = download_shown(url);
	enum outcome outcome = try_once(transfer, url);

	for (int tries = 1; outcome == TRY_AGAIN && tries < TRIES; tries++) {
		log_debug("%s: %s; trying again", shown, transfer->err->message);
		if (cancel_sleep(FIRST_PAUSE_MS << (tries - 1), transfer->err) < 0)
			return -1;
		outcome = try_once(transfer, url);
	}
	if (outcome != FETCHED)
		error_prefix(transfer->err, "%s", shown);
	return outcome == TRY_AGAIN ? REFUSED : outcome;
}

static int
fetch_file(struct batch *batch, CURL *curl, size_t number, struct error *err)
{
	const struct download *file = batch->files[number];
	cleanup_free char *draft = xasprintf("%s/download-%zu", batch->origins->work, number);
	struct transfer transfer = { .batch = batch,
				     .curl = curl,
				     .path = draft,
				     .sha256 = file->sha256,
				     .size = file->size,
				     .err = err };
	cleanup_buf struct buf absences = { 0 };
	int result = ABSENT;

	for (size_t i = 0; i < file->urls.count && result == ABSENT; i++) {
		result = fetch(&transfer, file->urls.items[i]);
		if (result == ABSENT)
			buf_printf(&absences, "\n  %s", err->message);
	}
	if (result == ABSENT)
		error_set(err, "%s is missing:%s", file->name, buf_str(&absences));
	else if (result < 0)
		error_prefix(err, "%s", file->name);
	return result < 0 ? result : store_adopt(STORE_DEBIAN, draft, file->sha256, err);
}

static void *
work(void *context)
{
	struct batch *batch = context;
	CURL *curl = open_client(batch);
	struct error err;

	for (size_t i; batch->result == FETCHED && (i = batch->next++) < batch->count;) {
		int result = fetch_file(batch, curl, i, &err);
		int none = FETCHED;

		if (result < 0 && atomic_compare_exchange_strong(&batch->result, &none, result))
			*batch->err = err;
		batch->done++;
	}
	curl_easy_cleanup(curl);
	return NULL;
}

int
download_all(const struct origins *origins, const struct download *files, size_t count,
	     struct error *err)
{
	cleanup_free const struct download **needed = xcalloc(count + 1, sizeof(struct download *));
	struct batch batch = { .origins = origins, .files = needed, .err = err };
	pthread_t helpers[WORKERS - 1];
	size_t started = 0;

	for (size_t i = 0; i < count; i++) {
		if (store_has(STORE_DEBIAN, files[i].sha256))
			continue;
		needed[batch.count++] = &files[i];
		batch.total_bytes += files[i].size;
	}
	if (!batch.count)
		return 0;
	if (batch.count == 1)
		log_info("downloading %s (%.1f MB)", needed[0]->name, MEGABYTES(batch.total_bytes));
	else
		log_info("downloading %zu files (%.1f MB)", batch.count,
			 MEGABYTES(batch.total_bytes));
	curl_global_init(CURL_GLOBAL_DEFAULT);
	while (started < COUNT_OF(helpers) && started + 1 < batch.count &&
	       pthread_create(&helpers[started], NULL, work, &batch) == 0)
		started++;
	work(&batch);
	while (started)
		pthread_join(helpers[--started], NULL);
	log_status(NULL);
	return batch.result;
}

int
download_unchecked(const struct origins *origins, const char *url, int64_t limit, const char *path,
		   struct error *err)
{
	struct batch batch = { .origins = origins };
	struct transfer transfer = { .batch = &batch, .path = path, .size = limit, .err = err };

	curl_global_init(CURL_GLOBAL_DEFAULT);
	transfer.curl = open_client(&batch);

	int result = fetch(&transfer, url);
	curl_easy_cleanup(transfer.curl);
	return result;
}
