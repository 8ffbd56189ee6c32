/* The fixture of the tests of FI_EP_MSG endpoints. a connects, and b listens. */
#ifndef TESTS_FABRIC_CONNECTION_H
#define TESTS_FABRIC_CONNECTION_H

#include "fabric_prov/common/cm_message.h"
#include "tests/fabric/fixture.h"

#define connected_test(name) \
	cmocka_unit_test_setup_teardown(name, connected_setup, connected_teardown)

enum {
	DATA_BYTES = 256 /* A request or its answer carries at most this much data. */
};

extern struct fid_eq *a_eq, *b_eq;
extern struct fid_pep *pep;
extern union sf_address server;

/* This holds the last event that expect_event() or wait_for_event() has read. */
extern struct fi_eq_cm_entry *const event;

/* Close the object that the pointer at @pointer names, if it is open, and clear the pointer. */
#define close_object(pointer) (close_fid(*(pointer)), *(pointer) = NULL)

/* Return the address 127.0.0.1 with the port 0. */
struct sockaddr_in loopback(void);

/* Reset both sides, and set the hints to an FI_EP_MSG endpoint with IPv4 addresses. Returns 0. */
int connected_setup(void **state);

/* Close the object @fid, unless that is NULL. */
void close_fid(void *fid);

/* Close the objects of @side that are open, and its event queue *@eq. */
void close_with_eq(struct side *side, struct fid_eq **eq);

/* Close the passive endpoint and both sides, and free the hints. Returns 0. */
int connected_teardown(void **state);

/* Open the domain and two CQs of @side, and store a new event queue in *@eq. */
void open_queues(struct side *side, struct fid_eq **eq);

/* Listen at the address in server, and store there the port that the provider has chosen. */
void start_listening(void);

/* Open the queues of both sides, and have b listen. */
void open_client_and_server(void);

/* Return a new endpoint of @side that is bound to its CQs, and to @eq unless that is NULL. */
struct fid_ep *open_endpoint(struct side *side, struct fi_info *info, struct fid_eq *eq);

/* Read the next event, which must be @kind for @source. Returns the length of its data. */
size_t expect_event(struct fid_eq *eq, uint32_t kind, const void *source);

/* Wait up to @timeout_ms for an event of @eq, and return the result of fi_eq_sread(). */
ssize_t wait_for_event(struct fid_eq *eq, int timeout_ms);

/* Check that the connection of a.ep fails with @code and with @words in its text, and close it. */
struct fi_eq_err_entry expect_failure(int code, const char *words);

/* Open a.ep if necessary, and send a request with @len bytes of data to the server. */
void start_connecting(size_t len);

/* Open b.ep for the request in the last event, and accept it with @len bytes of data. */
void accept_request(size_t len);

/* Reject the request in the last event with @len bytes of data. */
void reject_request(size_t len);

/* Connect a.ep to the listening server, which accepts with a new b.ep. */
void connect_sides(void);

/* Open both sides, and connect them. */
void open_connection(void);

/* Have b reject a request with @len bytes of data, and read the error into @error. */
void read_rejection(size_t len, struct fi_eq_err_entry *error);

/* Wait as a program with its own event loop does, until @eq has an event. */
void wait_on_descriptor(struct side *side, struct fid_eq *eq);

/* Call fixture_run() with a connect timeout of 3 s, unless the environment sets another. */
int connected_run(const struct CMUnitTest *tests, size_t count, char **patterns);

#endif
