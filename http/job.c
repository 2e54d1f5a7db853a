#include "http/job.h"

#include <sys/eventfd.h>

#include "http/state.h"

enum MHD_Result http_jobs_enqueue(struct http_client *client, enum http_job_kind kind)
{
    client->request.job_kind = kind;
    http_client_enter(&client->request.server->clients, client, HTTP_QUEUED);
    MHD_suspend_connection(client->request.connection);
    return MHD_YES;
}

static struct http_client *oldest_queued(struct http_clients *clients, enum http_job_kind kind)
{
    struct http_client *oldest = NULL;
    for (unsigned i = 0; clients->in_state[HTTP_QUEUED] && i < clients->limit; i++) {
        struct http_client *client = &clients->slots[i];
        if (client->state == HTTP_QUEUED && client->request.job_kind == kind &&
            (!oldest || client->began_ms < oldest->began_ms))
            oldest = client;
    }
    return oldest;
}

static void *run_job(void *self)
{
    struct http_job *job = self;
    struct http_request *request = &job->client->request;
    if (request->job_kind == HTTP_JOB_PASSWORD)
        http_access_check(request);
    else
        http_request_run_handler(request);
    job->is_done = true;
    eventfd_write(request->server->wake_fd, 1);
    return NULL;
}

static void end_job(struct http_server *server, struct http_job *job)
{
    if (job->client->request.checked_against)
        http_access_end_check(job->client);
    http_client_resume(&server->clients, job->client);
    job->client = NULL;
}

static void start_job(struct http_server *server, struct http_job *job, struct http_client *client)
{
    struct http_request *request = &client->request;
    if (request->job_kind == HTTP_JOB_PASSWORD) {
        if (http_access_authorize(request)) { /* An earlier request proved the same password. */
            http_client_resume(&server->clients, client);
            return;
        }
        http_access_begin_check(request);
    }
    http_client_enter(&server->clients, client, HTTP_WORKING);
    *job = (struct http_job){.client = client};
    if (pthread_create(&job->thread, NULL, run_job, job) != 0) {
        http_reply_error(request, MHD_HTTP_SERVICE_UNAVAILABLE, "cannot start a thread");
        end_job(server, job);
    }
}

static void join_job(struct http_server *server, struct http_job *job)
{
    pthread_join(job->thread, NULL);
    end_job(server, job);
}

void http_jobs_update(struct http_server *server)
{
    for (enum http_job_kind kind = 0; kind < HTTP_N_JOB_KINDS; kind++) {
        struct http_job *job = &server->jobs[kind];
        if (job->client && job->is_done)
            join_job(server, job);
        struct http_client *next;
        while (!job->client && (next = oldest_queued(&server->clients, kind)))
            start_job(server, job, next);
    }
}

void http_jobs_stop(struct http_server *server)
{
    for (enum http_job_kind kind = 0; kind < HTTP_N_JOB_KINDS; kind++)
        if (server->jobs[kind].client)
            join_job(server, &server->jobs[kind]);
    /* Every client is cut, or a request that arrives now would be suspended in the last run. */
    for (unsigned i = 0; i < server->clients.limit; i++)
        if (server->clients.slots[i].state != HTTP_UNUSED)
            http_client_cut(&server->clients, &server->clients.slots[i]);
    MHD_run(server->daemon);
}
