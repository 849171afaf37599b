/* labrun key set, list and rm: the entries behind keychain:NAME. */
#include <errno.h>
#include <poll.h>
#include <termios.h>

#include "common/cancel.h"
#include "common/log.h"
#include "common/secret.h"
#include "common/text.h"
#include "runner/cli/command.h"
#include "runner/relay/client.h"

/* Past stdio, whose buffer would keep a copy. Returns the length. */
static ssize_t
read_input(char *secret, bool one_line, struct error *err)
{
	ssize_t len = 0;

	while (len <= SECRET_MAX && !(one_line && len && secret[len - 1] == '\n')) {
		if (cancel_check(err) < 0)
			return -1;
		if (one_line && poll(&(struct pollfd){ STDIN_FILENO, POLLIN, 0 }, 1, 100) <= 0)
			continue;

		ssize_t got = read(STDIN_FILENO, secret + len, (size_t)(SECRET_MAX + 1 - len));
		if (got == 0)
			break;
		if (got < 0 && errno != EINTR)
			return error_errno(err, "read standard input");
		len += got > 0 ? got : 0;
	}
	return len;
}

static ssize_t
ask_for_key(char *secret, struct error *err)
{
	struct termios usual;

	if (tcgetattr(STDIN_FILENO, &usual) < 0)
		return read_input(secret, false, err);

	struct termios hidden = usual;
	hidden.c_lflag &= ~(tcflag_t)ECHO;
	cancel_on_signals(); /* so that Ctrl-C gives the terminal its echo back */
	if (tcsetattr(STDIN_FILENO, TCSANOW, &hidden) < 0)
		return error_errno(err, "hide what is typed");
	fputs("Paste the key, which will not be shown: ", stderr);
	ssize_t len = read_input(secret, true, err);
	/* The flush keeps the rest of a longer paste from the shell. */
	tcsetattr(STDIN_FILENO, TCSAFLUSH, &usual);
	fputc('\n', stderr);
	return len;
}

static int
run_set(const struct args *args, json_object *config, struct error *err)
{
	const char *name = args->operands.items[0];
	cleanup_secret char *secret = secret_new();

	relay_drop_keys(config);
	/* Refused here, as main would quote the extra operand. */
	if (args->operands.count > 1)
		return error_input(err,
				   "key set takes a name alone, and reads the key from standard "
				   "input: other users can see a command line");

	ssize_t len = ask_for_key(secret, err);
	if (len < 0 || secret_trim(secret, (size_t)len, err) < 0 ||
	    secret_store(name, secret, err) < 0)
		return -1;
	log_info("stored; the config names it as \"keychain:%s\"", name);
	return 0;
}

static int
run_list(const struct args *args, json_object *config, struct error *err)
{
	cleanup_strlist struct strlist names = { 0 };

	(void)args;
	relay_drop_keys(config);
	if (secret_list(&names, err) < 0)
		return -1;
	for (size_t i = 0; i < names.count; i++) {
		cleanup_free char *name = text_printable_line(names.items[i]);

		puts(name);
	}
	if (!names.count)
		log_info("the keychain has no key of labrun's; \"labrun key set NAME\" stores one");
	return 0;
}

static int
run_rm(const struct args *args, json_object *config, struct error *err)
{
	relay_drop_keys(config);
	return secret_remove(args->operands.items[0], err);
}

const struct command command_key_set = {
	.name = "key set",
	.group = COMMANDS_SETUP,
	.summary = "store a key in the system's keychain",
	.description =
		"Reads an API key or a token from standard input, unseen if that is a terminal,\n"
		"and stores it in the macOS Keychain or the Secret Service, in place of any key\n"
		"of that name. The config then names it as \"keychain:NAME\".",
	.operands = "NAME",
	.min_operands = 1,
	.max_operands = OPERANDS_ANY,
	.run = run_set,
};

const struct command command_key_list = {
	.name = "key list",
	.group = COMMANDS_SETUP,
	.summary = "list the names of the stored keys",
	.description = "Lists the names of labrun's keys in the system's keychain, never the keys.",
	.run = run_list,
};

const struct command command_key_rm = {
	.name = "key rm",
	.group = COMMANDS_SETUP,
	.summary = "remove a stored key",
	.description = "Removes one of labrun's keys from the system's keychain.",
	.operands = "NAME",
	.min_operands = 1,
	.max_operands = 1,
	.run = run_rm,
};
