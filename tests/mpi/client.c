/* Written against libpmix's client calls, for two ranks or more. The last rank prints a line for each part that held.
 * At the end rank 0 fails without finalizing, and every other rank prints that it has heard so. */
#include <pmix.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define CHECK(condition) \
    ((condition) ? (void)0 : (fprintf(stderr, "rank %u, line %d: %s\n", me.rank, __LINE__, #condition), exit(99)))
#define OK(call) CHECK((call) == PMIX_SUCCESS)

enum { LARGE_BYTES = 1 << 20, OWN_EVENT = PMIX_EXTERNAL_ERR_BASE - 1 };

static pmix_proc_t me, everyone;
static uint32_t size;
static char large[LARGE_BYTES];
static sem_t heard;
static struct {
    pmix_status_t code;
    pmix_rank_t rank;
    int number;
} event;

static void held(const char *part) {
    if (me.rank == size - 1)
        puts(part);
}

static pmix_info_t info(const char *key, const void *data, pmix_data_type_t type) {
    pmix_info_t made = {0};
    OK(PMIx_Info_load(&made, key, data, type));
    return made;
}

static void put(const char *key, const void *data, pmix_data_type_t type) {
    pmix_info_t made = info(key, data, type);
    OK(PMIx_Put(PMIX_GLOBAL, key, &made.value));
}

static pmix_value_t *get(pmix_rank_t rank, const char *key, pmix_data_type_t type) {
    pmix_proc_t owner = me;
    pmix_value_t *value;
    owner.rank = rank;
    OK(PMIx_Get(&owner, key, NULL, 0, &value));
    CHECK(value->type == type);
    return value;
}

static void fence(bool collect) {
    pmix_info_t directive = info(PMIX_COLLECT_DATA, &collect, PMIX_BOOL);
    OK(PMIx_Fence(&everyone, 1, &directive, 1));
}

/* It does not compress. */
static pmix_byte_object_t large_value(unsigned seed) {
    for (int at = 0; at < LARGE_BYTES; at++)
        large[at] = rand_r(&seed) >> 8;
    return (pmix_byte_object_t){large, LARGE_BYTES};
}

static bool is_large_value(const pmix_value_t *value, unsigned seed) {
    return value->data.bo.size == LARGE_BYTES && !memcmp(value->data.bo.bytes, large_value(seed).bytes, LARGE_BYTES);
}

/* Without a fence that collects, each value is fetched on demand. */
static void values(bool collect) {
    pmix_rank_t next = (me.rank + 1) % size;
    pmix_byte_object_t bytes = large_value(me.rank);
    put("whole", &(uint64_t){(1ull << 40) + me.rank}, PMIX_UINT64);
    put("real", &(double){me.rank + 0.25}, PMIX_DOUBLE);
    put("text", "two words;\n", PMIX_STRING);
    put("large", &bytes, PMIX_BYTE_OBJECT);
    OK(PMIx_Commit());
    fence(collect);
    CHECK(get(next, "whole", PMIX_UINT64)->data.uint64 == (1ull << 40) + next);
    CHECK(get(next, "real", PMIX_DOUBLE)->data.dval == next + 0.25);
    CHECK(!strcmp(get(next, "text", PMIX_STRING)->data.string, "two words;\n"));
    CHECK(is_large_value(get(next, "large", PMIX_BYTE_OBJECT), next));
    fence(false);
    held("values");
}

static pmix_status_t look_up(const char *key, int wait_seconds, pmix_pdata_t *found) {
    pmix_info_t waiting[] = {info(PMIX_WAIT, &(int){0}, PMIX_INT), info(PMIX_TIMEOUT, &wait_seconds, PMIX_INT)};
    *found = (pmix_pdata_t){0};
    strcpy(found->key, key);
    return PMIx_Lookup(found, 1, wait_seconds ? waiting : NULL, wait_seconds ? 2 : 0);
}

static void names(void) {
    pmix_pdata_t found;
    if (me.rank == 0) {
        pmix_byte_object_t bytes = large_value(77);
        pmix_info_t once[] = {info("once", &(int32_t){-5}, PMIX_INT32),
                              info(PMIX_PERSISTENCE, &(pmix_persistence_t){PMIX_PERSIST_FIRST_READ}, PMIX_PERSIST)};
        pmix_info_t kept = info("kept", &bytes, PMIX_BYTE_OBJECT);
        CHECK(look_up("never", 1, &found) == PMIX_ERR_TIMEOUT); /* meanwhile the last rank waits */
        OK(PMIx_Publish(&kept, 1));
        CHECK(PMIx_Publish(&kept, 1) == PMIX_ERR_DUPLICATE_KEY);
        OK(PMIx_Publish(once, 2));
    } else if (me.rank == size - 1) {
        OK(look_up("once", 60, &found));
        CHECK(found.value.type == PMIX_INT32 && found.value.data.int32 == -5 && found.proc.rank == 0);
        CHECK(look_up("once", 0, &found) == PMIX_ERR_NOT_FOUND);
        OK(look_up("kept", 0, &found));
        CHECK(is_large_value(&found.value, 77));
    }
    fence(false);
    if (me.rank == 0) {
        OK(PMIx_Unpublish(NULL, NULL, 0));
        CHECK(look_up("kept", 0, &found) == PMIX_ERR_NOT_FOUND);
    }
    held("names");
}

static void on_event(size_t handler, pmix_status_t code, const pmix_proc_t *source, pmix_info_t details[], size_t count,
                     pmix_info_t results[], size_t result_count, pmix_event_notification_cbfunc_fn_t done,
                     void *token) {
    event.code = code, event.rank = source->rank;
    for (size_t at = 0; at < count; at++)
        if (PMIX_CHECK_KEY(&details[at], "number") || PMIX_CHECK_KEY(&details[at], PMIX_EXIT_CODE))
            event.number = details[at].value.data.integer;
    done(PMIX_EVENT_ACTION_COMPLETE, NULL, 0, NULL, NULL, token);
    sem_post(&heard);
}

static void expect_event(pmix_status_t code, int number) {
    sem_wait(&heard);
    CHECK(event.code == code && event.rank == 0 && event.number == number);
}

static void events(void) {
    pmix_status_t codes[] = {OWN_EVENT, PMIX_ERR_PROC_ABORTED};
    pmix_info_t detail = info("number", &(int){12}, PMIX_INT), line = info(PMIX_LOG_STDERR, "logged\n", PMIX_STRING);
    sem_init(&heard, 0, 0);
    CHECK(PMIx_Register_event_handler(codes, 2, NULL, 0, on_event, NULL, NULL) >= 0);
    fence(false);
    if (me.rank == 0) {
        OK(PMIx_Log(&line, 1, NULL, 0));
        OK(PMIx_Notify_event(OWN_EVENT, &me, PMIX_RANGE_NAMESPACE, &detail, 1, NULL, NULL));
    } else {
        expect_event(OWN_EVENT, 12);
    }
    held("event");
    fence(false);
    if (me.rank == 0)
        _exit(7);
    expect_event(PMIX_ERR_PROC_ABORTED, 7);
    puts("heard of rank 0");
}

/* client collect|fetch|locality */
int main(int argc, char **argv) {
    setlinebuf(stdout);
    OK(PMIx_Init(&me, NULL, 0));
    everyone = me, everyone.rank = PMIX_RANK_WILDCARD;
    size = get(PMIX_RANK_WILDCARD, PMIX_JOB_SIZE, PMIX_UINT32)->data.uint32;
    if (!strcmp(argv[1], "locality")) {
        printf("%s %s\n", get(me.rank, PMIX_CPUSET, PMIX_STRING)->data.string,
               get(me.rank, PMIX_LOCALITY_STRING, PMIX_STRING)->data.string);
        fence(false);
    } else {
        values(!strcmp(argv[1], "collect"));
        names();
        events();
    }
    return PMIx_Finalize(NULL, 0);
}
