/* Work that would hold up the server's thread. One job of each kind runs at a time, on a thread
 * that lasts as long as the work. Requests wait for it with their connections suspended. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "http/clients.h"

struct http_job {
    struct http_client *client; /* NULL while no job runs. */
    pthread_t thread;
    atomic_bool is_done;
};

/* Suspends the request until it has had a job of that kind. */
enum MHD_Result http_jobs_enqueue(struct http_client *client, enum http_job_kind kind);

/* Resumes the requests whose jobs are done, and starts the next jobs. */
void http_jobs_update(struct http_server *server);

/* Waits for the jobs and leaves no request suspended. */
void http_jobs_stop(struct http_server *server);
