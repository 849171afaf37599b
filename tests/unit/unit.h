/* What every unit test includes. */
#ifndef LABRUN_TESTS_UNIT_H
#define LABRUN_TESTS_UNIT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

/* Defines a test, to be listed with cmocka_unit_test. The program starts in an empty folder. */
#define TEST(name) static void name(void **state __attribute__((unused)))

#define assert_contains(text, part)                                                                \
	do {                                                                                       \
		if (!strstr(text, part))                                                           \
			fail_msg("\"%s\" lacks \"%s\"", text, part);                               \
	} while (0)

#endif
