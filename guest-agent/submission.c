/* "labrun-guest submission -- COMMAND...": how the grader runs the agent's code. */
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "common/text.h"
#include "guest-agent/guest.h"
#include "guest-agent/launch.h"
#include "guest-agent/socket.h"

static json_object *
describe(char **argv)
{
	json_object *command = json_object_new_object();
	const char *workspace = getenv("LAB_WORKSPACE");
	cleanup_free char *variable =
		xasprintf("LAB_WORKSPACE=%s", workspace ? workspace : LAB_WORKSPACE);

	json_set(command, "argv", json_new_strings((const char *const *)argv));
	json_set(command, "env", json_new_strings(STRINGS(variable, GIT_TRUSTS_WORKSPACE)));
	json_set_str(command, "folder", strchr(variable, '=') + 1);
	return command;
}

/* A launcher that the last command killed may take a moment to be seen as dead. */
static int
reach_launcher(struct error *err)
{
	for (int tries = 0; tries < 5; tries++) {
		cleanup_close int connection = socket_connect(SUBMISSION_SOCKET, err);

		if (connection < 0)
			return error_wrap(err, "only the grader can run the submission");
		if (launch_accepted(connection))
			return steal_fd(&connection);
	}
	return error_set(err, "the submission's unit takes no command");
}

/* Programs often open /dev/stdin or /dev/stdout anew, which a pipe's own mode must allow. */
static void
share_pipes(void)
{
	for (int fd = 0; fd < 3; fd++) {
		struct stat info;

		if (fstat(fd, &info) == 0 && S_ISFIFO(info.st_mode))
			fchmod(fd, fd == STDIN_FILENO ? 0644 : 0622);
	}
}

int
submission_main(char **args, struct error *err)
{
	static const int stdio[] = { 0, 1, 2 };

	if (text_equal(args[0], "--"))
		args++;
	if (!args[0])
		return error_input(err, "usage: labrun-guest submission -- COMMAND...");

	cleanup_close int connection = reach_launcher(err);
	if (connection < 0)
		return -1;
	share_pipes();
	cleanup_json json_object *command = describe(args);
	if (launch_send(connection, command, stdio, err) < 0)
		return -1;

	/* The grader must see the end of the output as soon as the submission closes it. */
	cleanup_close int null = open("/dev/null", O_RDWR | O_CLOEXEC);
	dup2(null, STDIN_FILENO);
	dup2(null, STDOUT_FILENO);
	int status = launch_wait(connection);
	return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}
