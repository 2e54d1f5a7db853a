/* A client's socket from accept() to close(). libmicrohttpd gets a descriptor of its own: a copy of
 * the socket's, or with TLS the plain end of a stream. For the server's thread only. */
#pragma once

#include "http/clients.h"

/* Takes the socket, even when it fails. There must be an unused slot. Returns 0 and the client, or
 * -errno. */
int http_connection_open(struct http_server *server, int fd, const struct http_address *peer,
                         struct http_client **out);

/* For an event on one of the descriptors that were registered for the client. `events` are those
 * of its socket, or 0. */
void http_connection_handle(struct http_client *client, uint32_t events);

/* libmicrohttpd's callback, with the server as its first argument. */
void http_connection_notify(void *self, struct MHD_Connection *connection, void **context,
                            enum MHD_ConnectionNotificationCode event);

/* Sends a whole HTTP reply past libmicrohttpd, as the last thing on the connection. */
void http_connection_refuse(struct http_client *client, const char *reply);

/* Frees the slots of clients that were cut, as soon as libmicrohttpd has let go of them. */
void http_connections_reap(struct http_server *server);
