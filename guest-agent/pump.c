/* "labrun-guest pump": one exchange of frames, between the guest agent and the resident process. */
#include <sys/socket.h>

#include "common/encode.h"
#include "common/fs.h"
#include "guest-agent/guest.h"
#include "guest-agent/socket.h"

int
pump_main(char **args, struct error *err)
{
	cleanup_buf struct buf text = { 0 };
	cleanup_buf struct buf frames = { 0 };
	cleanup_close int resident = socket_connect(PUMP_SOCKET, err);

	(void)args;
	if (resident < 0 || socket_read_all(STDIN_FILENO, &text, err) < 0)
		return -1;
	if (!base64_decode(&frames, buf_str(&text), text.len))
		return error_set(err, "the input is not base64");
	if (fs_write_all(resident, frames.data, frames.len, err) < 0)
		return -1;
	shutdown(resident, SHUT_WR);

	buf_truncate(&frames, 0);
	buf_truncate(&text, 0);
	if (socket_read_all(resident, &frames, err) < 0)
		return -1;
	base64_encode(&text, frames.data, frames.len);
	return fs_write_all(STDOUT_FILENO, text.data, text.len, err);
}
