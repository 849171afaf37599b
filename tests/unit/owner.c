#include "runner/backend/owner.h"
#include "common/clock.h"
#include "common/fs.h"
#include "common/text.h"
#include "tests/unit/unit.h"

#include <pthread.h>
#include <stdio.h>
#include <sys/wait.h>

#define THREADS 8

/* A hypervisor whose VMs are named by their marks. */
static struct strlist vms;
static size_t listings;
static bool stuck;
static struct backend backend;
static struct error err;

static int
list(struct labrun_session *session, labrun_item_fn *report, void *context,
     struct labrun_call *call)
{
	(void)session, (void)call;
	listings++;
	for (size_t i = 0; i < vms.count; i++)
		if (*vms.items[i])
			report(context, &(struct labrun_item){ .size = sizeof(struct labrun_item),
							       .id = vms.items[i],
							       .mark = vms.items[i] });
	return 0;
}

static int
remove_vm(struct labrun_session *session, enum labrun_item_kind kind, const char *id,
	  const char *mark, struct labrun_call *call)
{
	(void)session, (void)kind, (void)mark, (void)call;
	for (size_t i = 0; i < vms.count && !stuck; i++)
		if (text_equal(vms.items[i], id))
			*vms.items[i] = '\0';
	return stuck ? -1 : 0;
}

static int
start_afresh(void **state)
{
	cleanup_free char *here = realpath(".", NULL);

	(void)state;
	strlist_free(&vms);
	listings = 0;
	stuck = false;
	backend =
		(struct backend){ .table = { .name = "fake", .list = list, .remove = remove_vm } };
	return setenv("XDG_STATE_HOME", here, 1) || fs_remove("labrun/owners", &err);
}

static struct owner
make_vm(void)
{
	struct owner owner;

	assert_int_equal(owner_new(&backend, &owner, &err), 0);
	strlist_add(&vms, owner.mark);
	return owner;
}

static void
park_vm(const char *key)
{
	struct owner owner = make_vm();
	struct parked parked;

	snprintf(parked.vm, sizeof(parked.vm), "%s", owner.mark);
	snprintf(parked.key, sizeof(parked.key), "%s", key);
	assert_int_equal(owner_park(&backend, &owner, &parked, &err), 0);
	clock_sleep(2);
}

TEST(live_and_parked_vms_cost_the_sweep_no_call)
{
	struct owner live = make_vm();

	park_vm("key");
	assert_int_equal(owner_sweep(&backend, 1, &err), 0);
	assert_int_equal(listings, 0);
	assert_int_equal(owner_state(vms.items[0], &err), OWNER_LIVE);
	assert_int_equal(owner_state(vms.items[1], &err), OWNER_PARKED);
	owner_forget(&backend, &live);
	assert_int_equal(owner_sweep(&backend, 1, &err), 0);
	assert_int_equal(listings, 0);
}

TEST(the_vm_of_a_dead_process_goes_and_a_colleagues_stays)
{
	char mark[OWNER_MARK_SIZE];
	int ends[2];

	assert_int_equal(pipe(ends), 0);
	pid_t child = fork();
	if (child == 0)
		_exit(write(ends[1], make_vm().mark, sizeof(mark)) < 0);
	assert_int_equal(read(ends[0], mark, sizeof(mark)), sizeof(mark));
	assert_int_equal(waitpid(child, NULL, 0), child);
	strlist_add_all(&vms, STRINGS(mark, "0123456789abcdef.0123456789abcdef"));

	assert_int_equal(owner_state(mark, &err), OWNER_DEAD);
	assert_int_equal(owner_state(vms.items[1], &err), OWNER_FOREIGN);
	assert_int_equal(owner_state("../controller", &err), OWNER_FOREIGN);
	assert_int_equal(owner_sweep(&backend, 0, &err), 1);
	assert_false(strlist_has(&vms, mark));
	assert_string_not_equal(vms.items[1], "");
}

TEST(the_least_recently_used_parked_vms_go)
{
	for (int i = 0; i < 3; i++)
		park_vm("key");
	assert_int_equal(owner_sweep(&backend, 2, &err), 1);
	assert_string_equal(vms.items[0], "");
}

TEST(a_vm_that_stays_is_swept_later)
{
	struct owner owner = make_vm();

	owner_abandon(&owner);
	stuck = true;
	assert_int_equal(owner_sweep(&backend, 0, &err), 0);
	stuck = false;
	assert_int_equal(owner_sweep(&backend, 0, &err), 1);
}

TEST(another_place_has_its_own_records_but_sees_what_is_live)
{
	struct owner live = make_vm();
	struct owner other;
	struct parked parked;

	park_vm("key");
	snprintf(backend.traits.place, sizeof(backend.traits.place), "elsewhere");
	assert_int_equal(owner_take_parked(&backend, "key", &other, &parked, &err), 0);
	assert_int_equal(owner_sweep(&backend, 0, &err), 0);
	assert_int_equal(owner_state(live.mark, &err), OWNER_LIVE);
	owner_abandon(&live);
}

static void *
take(void *owner)
{
	struct parked parked;
	struct error own_err;

	return owner_take_parked(&backend, "key", owner, &parked, &own_err) == 1 ? owner : NULL;
}

TEST(each_parked_vm_goes_to_one_thread)
{
	cleanup_strlist struct strlist taken = { 0 };
	struct owner owners[THREADS] = { 0 };
	pthread_t threads[THREADS];

	for (const char *const *key = STRINGS("key", "other", "key", "key"); *key; key++)
		park_vm(*key);
	for (size_t i = 0; i < THREADS; i++)
		assert_int_equal(pthread_create(&threads[i], NULL, take, &owners[i]), 0);
	for (size_t i = 0; i < THREADS; i++) {
		void *won = NULL;

		pthread_join(threads[i], &won);
		assert_false(won && strlist_has(&taken, owners[i].mark));
		if (won)
			strlist_add(&taken, owners[i].mark);
	}
	assert_int_equal(taken.count, 3);
	assert_false(strlist_has(&taken, vms.items[1]));
	for (size_t i = 0; i < THREADS; i++)
		owner_abandon(&owners[i]);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup(live_and_parked_vms_cost_the_sweep_no_call, start_afresh),
		cmocka_unit_test_setup(the_vm_of_a_dead_process_goes_and_a_colleagues_stays,
				       start_afresh),
		cmocka_unit_test_setup(the_least_recently_used_parked_vms_go, start_afresh),
		cmocka_unit_test_setup(a_vm_that_stays_is_swept_later, start_afresh),
		cmocka_unit_test_setup(another_place_has_its_own_records_but_sees_what_is_live,
				       start_afresh),
		cmocka_unit_test_setup(each_parked_vm_goes_to_one_thread, start_afresh),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
