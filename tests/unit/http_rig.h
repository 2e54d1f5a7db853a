/* A server in the test's process, and a client that speaks raw HTTP to it. Nothing here asserts
 * unless it says so, so that it can run while calls are made to fail. */
#pragma once

#include <stdatomic.h>

#include "http/server.h"

#define RIG_BIG_SIZE 2500000

/* The password of this hash is "U*U", as Python's bcrypt module hashes it. */
#define RIG_HASH "$2a$05$CCCCCCCCCCCCCCCCCCCCC.E5YPO9kmyuRGyh0XouQYb4YMJKvyOeW"
#define RIG_CREDENTIALS "Authorization: Basic YW5uOlUqVQ==\r\n" /* ann:U*U */

/* Routes: /text by Accept; /big, one shared body; /fresh, a new big body each time; /api/echo, the
 * parameters; /slow, which waits while `hold_slow` is set; /silent and /null, which misbehave. */
struct rig {
    struct http_options options;
    struct http_server *server;
    struct http_content *text, *json, *big;
    atomic_bool hold_slow;
    atomic_int slow_calls, fresh_calls, warnings, timeouts, port;
};

extern struct rig rig;

struct reply {
    int status; /* 0 if the connection ended first. */
    char head[4096];
    char body[4096]; /* Its start. */
    size_t size;
};

/* Sets rig.options for a port on loopback. */
void rig_prepare(void);

/* Asserts that the server starts. */
void rig_start(void);
void rig_stop(void);

/* A small `receive_buffer` makes a reader that soon stalls; 0 leaves the default. */
int rig_connect(int receive_buffer);
void rig_send(int fd, const char *text);
struct reply rig_receive(int fd, bool has_body);
struct reply rig_get_on(int fd, const char *path, const char *headers);
struct reply rig_get(const char *path, const char *headers);

/* Whether the server has closed the connection, or does within the time. Reads nothing. */
bool rig_is_closed(int fd, int wait_ms);

/* Writes a new key and its self-signed certificate to NAME.key and NAME.crt in scratch_dir(). */
void rig_write_identity(const char *name);

int rig_open_descriptors(void);

#define rig_wait_for(condition)                                                                    \
    while (!(condition))                                                                           \
    usleep(1000)
