/*
 * libevent refers to the resolver, which glibc cannot link statically. labrun-guest looks up no
 * name, so these stand in for it (see --wrap in local.am).
 */
#include <netdb.h>
#include <stddef.h>

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names */
int __wrap_getaddrinfo(void);
void *__wrap_getprotobynumber(void);
void *__wrap_getservbyname(void);

int
__wrap_getaddrinfo(void)
{
	return EAI_FAIL;
}

void *
__wrap_getprotobynumber(void)
{
	return NULL;
}

void *
__wrap_getservbyname(void)
{
	return NULL;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
