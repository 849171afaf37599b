#include "guest-agent/mailbox.h"

#include <sys/eventfd.h>

int
mailbox_init(struct mailbox *mailbox, struct error *err)
{
	pthread_mutex_init(&mailbox->lock, NULL);
	TAILQ_INIT(&mailbox->messages);
	mailbox->fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK | EFD_SEMAPHORE);
	return mailbox->fd < 0 ? error_errno(err, "eventfd") : 0;
}

void
mailbox_put(struct mailbox *mailbox, struct message *message)
{
	pthread_mutex_lock(&mailbox->lock);
	TAILQ_INSERT_TAIL(&mailbox->messages, message, queue);
	pthread_mutex_unlock(&mailbox->lock);
	eventfd_write(mailbox->fd, 1);
}

struct message *
mailbox_take(struct mailbox *mailbox)
{
	eventfd_t one;

	if (eventfd_read(mailbox->fd, &one) < 0)
		return NULL;
	pthread_mutex_lock(&mailbox->lock);
	struct message *message = messages_take(&mailbox->messages);
	pthread_mutex_unlock(&mailbox->lock);
	return message;
}
