/* Who is served: the current config applied to connections and requests. */
#pragma once

#include "http/clients.h"
#include "http/config/config.h"

/* The current config, which changes here if a reload has left a new one. */
struct http_config *http_access_config(struct http_server *server);

/* Checks the client's certificate, once for each config. */
bool http_access_admits(struct http_client *client);

/* True if the request may go on at once. Otherwise it has its reply, or it needs a password job. */
bool http_access_authorize(struct http_request *request);

/* A password job: its start and end on the server's thread, and its work on another. */
void http_access_begin_check(struct http_request *request);
void http_access_check(struct http_request *request);
void http_access_end_check(struct http_client *client);
