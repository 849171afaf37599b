/* The login Keychain, through security(1), whose right to an entry outlasts a rebuild of labrun. */
#include "common/keychain.h"

#include <openssl/crypto.h>
#include <string.h>

#include "common/encode.h"
#include "common/process.h"

#define SECURITY "/usr/bin/security"
#define STATUS_NOT_FOUND 44
#define LISTING_MAX (64 << 20)
/* "security -i" reads lines of at most 4096 bytes, and the secret goes in as hexadecimal. */
#define STORED_MAX 1900

int
keychain_lookup(const char *name, struct buf *secret, struct error *err)
{
	cleanup_buf struct buf errors = { .limit = 500 };
	const struct process process = {
		.argv = STRINGS(SECURITY, "find-generic-password", "-s", KEYCHAIN_SERVICE, "-a",
				name, "-w"),
		.output = secret,
		.errors = &errors,
		.timeout_ms = KEYCHAIN_TIMEOUT_MS,
	};
	int status = process_run(&process, err);

	if (status < 0)
		return -1;
	if (status == 0 || status == STATUS_NOT_FOUND)
		return status == 0;
	return error_set(err, "the Keychain cannot be used (is it locked?): %s", buf_str(&errors));
}

/* The command goes in on standard input, as an argument would show in the list of processes. */
int
keychain_store(const char *name, const char *secret, struct error *err)
{
	char hex[2 * STORED_MAX + 1];

	if (strlen(secret) > STORED_MAX)
		return error_input(err, "the Keychain takes a key of at most %d bytes", STORED_MAX);
	hex_encode(hex, secret, strlen(secret));
	cleanup_free char *command = xasprintf(
		"add-generic-password -U -s " KEYCHAIN_SERVICE " -a %s -X %s\n", name, hex);
	const struct process process = {
		.argv = STRINGS(SECURITY, "-i"),
		.input = command,
		.input_len = strlen(command),
		.timeout_ms = KEYCHAIN_TIMEOUT_MS,
	};
	int status = process_run(&process, err);

	OPENSSL_cleanse(hex, sizeof(hex));
	OPENSSL_cleanse(command, process.input_len);
	if (status > 0)
		return error_set(err, "the Keychain did not store \"%s\" (is it locked?)", name);
	return status;
}

int
keychain_remove(const char *name, struct error *err)
{
	const struct process process = {
		.argv = STRINGS(SECURITY, "delete-generic-password", "-s", KEYCHAIN_SERVICE, "-a",
				name),
		.timeout_ms = KEYCHAIN_TIMEOUT_MS,
	};

	return process_check(&process, err);
}

/* The dump holds no secrets. Each entry's attributes are sorted, so "acct" comes before "svce". */
int
keychain_list(struct strlist *names, struct error *err)
{
	static const char account_mark[] = "\"acct\"<blob>=\"";
	cleanup_buf struct buf listing = { .limit = LISTING_MAX };
	const struct process process = {
		.argv = STRINGS(SECURITY, "dump-keychain"),
		.output = &listing,
		.timeout_ms = KEYCHAIN_TIMEOUT_MS,
	};
	const char *account = NULL;
	char *rest = NULL;

	if (process_check(&process, err) < 0)
		return -1;
	cleanup_free char *text = buf_take(&listing);
	for (char *line = strtok_r(text, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
		const char *found = strstr(line, account_mark);

		if (found)
			account = found + strlen(account_mark);
		else if (account && strstr(line, "\"svce\"<blob>=\"" KEYCHAIN_SERVICE "\""))
			strlist_addf(names, "%.*s", (int)strcspn(account, "\""), account);
	}
	return 0;
}
