/* An InRelease file's signature, as gpgv judges it. */
#include <string.h>

#include "common/encode.h"
#include "common/fs.h"
#include "common/process.h"
#include "common/text.h"
#include "runner/packages/release.h"

#define KEYRING_MAX (16 << 20)
#define KEY_BEGIN "-----BEGIN PGP PUBLIC KEY BLOCK-----"

/* Decodes each armoured block, leaving out its headers and its checksum. */
static bool
dearmour(char *text, struct buf *keys)
{
	cleanup_buf struct buf digits = { 0 };
	bool inside = false;
	char *rest = NULL;

	for (char *line = strtok_r(text, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
		if (text_starts(line, "-----")) {
			if (inside && !base64_decode(keys, buf_str(&digits), digits.len))
				return false;
			buf_truncate(&digits, 0);
			inside = text_starts(line, KEY_BEGIN);
		} else if (inside && !strchr(line, ':') && !(*line == '=' && strlen(line) > 2)) {
			buf_add(&digits, line, strcspn(line, " \t"));
		}
	}
	return !inside;
}

/* Repositories mostly publish armoured keys, which gpgv does not read. */
static int
write_keyring(const char *from, const char *to, struct error *err)
{
	cleanup_buf struct buf raw = { 0 };
	cleanup_buf struct buf text = { 0 };

	if (fs_read(from, KEYRING_MAX, &raw, err) < 0)
		return error_input(err, "read the keyring %s", err->message);
	buf_add(&text, buf_str(&raw), raw.len);
	text_normalise(&text);
	if (strstr(buf_str(&text), KEY_BEGIN)) {
		buf_truncate(&raw, 0);
		if (!dearmour(text.data, &raw))
			return error_input(err, "the keyring %s is damaged", from);
	}
	return fs_write(to, buf_str(&raw), raw.len, 0600, err);
}

/*
 * Debian signs with several keys, and gpgv's exit status is a failure if it lacks any one of them.
 * One good signature and no bad one is enough, as it is for apt.
 */
static int
judge(const char *status, const char *keyring, struct error *err)
{
	if (strstr(status, "\n[GNUPG:] BADSIG "))
		return error_set(err, "its signature is bad: the file was changed after signing");
	if (strstr(status, "\n[GNUPG:] GOODSIG ") && strstr(status, "\n[GNUPG:] VALIDSIG "))
		return 0;
	if (strstr(status, "\n[GNUPG:] EXPKEYSIG ") || strstr(status, "\n[GNUPG:] REVKEYSIG "))
		return error_set(err, "the key in %s that signed it is expired or revoked",
				 keyring);

	const char *missing = strstr(status, "\n[GNUPG:] NO_PUBKEY ");
	if (missing)
		return error_set(err, "it is signed by the key %.16s, which is not in %s",
				 missing + strlen("\n[GNUPG:] NO_PUBKEY "), keyring);
	return error_set(err, "it has no valid signature");
}

char *
release_read(const struct origins *origins, const struct repository *repository, const char *path,
	     struct error *err)
{
	cleanup_free char *keyring = path_join(origins->work, "keyring.gpg");
	cleanup_free char *signed_part = path_join(origins->work, "Release");
	cleanup_buf struct buf status = { .limit = 1 << 20 };
	cleanup_buf struct buf whole = { 0 };
	cleanup_buf struct buf text = { 0 };

	if (!repository->keyring) {
		error_input(err, "Debian's keyring is not here: install debian-archive-keyring, or "
				 "name a copy as packages.keyring in the config");
		return NULL;
	}
	if (fs_read(path, RELEASE_MAX, &whole, err) < 0 ||
	    release_check_frame(buf_str(&whole), whole.len, err) < 0 ||
	    write_keyring(repository->keyring, keyring, err) < 0 || fs_remove(signed_part, err) < 0)
		return NULL;

	const struct process gpgv = {
		.argv = STRINGS("gpgv", "--homedir", origins->work, "--keyring", keyring,
				"--weak-digest", "SHA1", "--weak-digest", "RIPEMD160",
				"--status-fd", "1", "--output", signed_part, "-"),
		.input = whole.data,
		.input_len = whole.len,
		.output = &status,
		.timeout_ms = 120000,
	};
	buf_add_char(&status, '\n');
	if (process_run(&gpgv, err) < 0 || judge(buf_str(&status), repository->keyring, err) < 0 ||
	    fs_read(signed_part, RELEASE_MAX, &text, err) < 0)
		return NULL;
	return buf_take(&text);
}
