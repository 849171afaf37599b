#include "runner/relay/private.h"

#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/un.h>
#include <sys/wait.h>

#include "common/cancel.h"
#include "common/clock.h"
#include "common/fs.h"
#include "common/paths.h"
#include "common/process.h"

#define FOLDER_NAME "labrun-XXXXXX"
#define SOCKET_NAME "relay"
/* A keychain may ask the user before it gives up a key. */
#define START_TIMEOUT_MS 180000
#define STOP_TIMEOUT_MS 15000

static const char *
socket_base(void)
{
	static const char *const variables[] = { "XDG_RUNTIME_DIR", "TMPDIR" };
	const size_t room = sizeof((struct sockaddr_un){ 0 }.sun_path) -
			    sizeof("/" FOLDER_NAME "/" SOCKET_NAME);

	for (size_t i = 0; i < COUNT_OF(variables); i++) {
		const char *base = getenv(variables[i]);

		if (base && base[0] == '/' && strlen(base) < room && access(base, W_OK) == 0)
			return base;
	}
	return "/tmp";
}

struct private_relay *
private_relay_new(const char *config_path, struct error *err)
{
	cleanup_free char *folder = path_join(socket_base(), FOLDER_NAME);

	if (!mkdtemp(folder)) {
		error_errno(err, "make %s for the relay's socket", folder);
		return NULL;
	}

	struct private_relay *relay = xcalloc(1, sizeof(*relay));
	relay->config_path = config_path ? xstrdup(config_path) : NULL;
	relay->socket = path_join(folder, SOCKET_NAME);
	relay->folder = steal(folder);
	relay->lifeline = -1;
	return relay;
}

/* Returns a descriptor of the relay's standard output. */
static int
spawn(struct private_relay *relay, struct error *err)
{
	cleanup_free char *program = paths_program("labrun-relay");
	cleanup_strlist struct strlist argv = { 0 };
	int input[2];
	int output[2];

	strlist_add_all(&argv, STRINGS(program, "--private", "--listen"));
	strlist_addf(&argv, "unix:%s", relay->socket);
	if (relay->config_path)
		strlist_add_all(&argv, STRINGS("--config", relay->config_path));

	if (process_pipe(input, err) < 0)
		return -1;
	cleanup_close int their_input = input[0];
	cleanup_close int lifeline = input[1];
	if (process_pipe(output, err) < 0)
		return -1;
	cleanup_close int our_output = output[0];
	cleanup_close int their_output = output[1];

	const struct process process = { .argv = strlist_vector(&argv), .own_group = true };
	pid_t pid =
		process_start(&process, (int[]){ their_input, their_output, STDERR_FILENO }, err);
	if (pid < 0)
		return -1;
	relay->pid = pid;
	relay->lifeline = steal_fd(&lifeline);
	return steal_fd(&our_output);
}

/* Waits for the process to end, and kills its group when patience runs out. */
static int
reap(struct private_relay *relay, int64_t patience_ms)
{
	int64_t deadline = clock_ms() + patience_ms;
	int status = 0;

	close_fd(&relay->lifeline);
	while (relay->pid && !private_relay_died(relay, &status)) {
		if (clock_ms() >= deadline)
			kill(-relay->pid, SIGKILL);
		clock_sleep(2);
	}
	return status;
}

/* Returns 1 once the relay has printed its line, or 0 if it ended first. */
static int
await_ready(int output, struct error *err)
{
	int64_t deadline = clock_ms() + START_TIMEOUT_MS;

	while (clock_ms() < deadline) {
		char c;

		if (cancel_check(err) < 0)
			return -1;
		if (poll(&(struct pollfd){ output, POLLIN, 0 }, 1, 50) <= 0)
			continue;
		if (read(output, &c, 1) != 1)
			return 0;
		if (c == '\n')
			return 1;
	}
	return error_set(err,
			 "labrun-relay did not start within %d s; is a keychain or a key's command "
			 "waiting for an answer?",
			 START_TIMEOUT_MS / 1000);
}

int
private_relay_start(struct private_relay *relay, struct error *err)
{
	unlink(relay->socket);
	cleanup_close int output = spawn(relay, err);
	if (output < 0)
		return -1;

	int ready = await_ready(output, err);
	if (ready > 0)
		return 0;
	int status = reap(relay, ready < 0 ? 0 : STOP_TIMEOUT_MS);
	if (ready < 0)
		return -1;
	if (status == 2)
		return error_input(err, "the relay refused its settings, for the reason above");
	return error_set(err, "labrun-relay ended with status %d as it started", status);
}

bool
private_relay_died(struct private_relay *relay, int *status)
{
	int raw = 0;

	if (!relay->pid || waitpid(relay->pid, &raw, WNOHANG) == 0)
		return false;
	*status = WIFEXITED(raw) ? WEXITSTATUS(raw) : 128 + WTERMSIG(raw);
	relay->pid = 0;
	close_fd(&relay->lifeline);
	return true;
}

void
private_relay_stop(struct private_relay *relay)
{
	reap(relay, STOP_TIMEOUT_MS);
}

void
private_relay_free(struct private_relay *relay)
{
	struct error ignored;

	if (!relay)
		return;
	private_relay_stop(relay);
	fs_remove(relay->folder, &ignored);
	free(relay->config_path);
	free(relay->folder);
	free(relay->socket);
	free(relay);
}
