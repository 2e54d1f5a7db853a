/* The server's side of a TLS connection. What it decrypts goes into a socket pair, whose other end
 * libmicrohttpd serves as plain HTTP.
 *
 * The library's own TLS is not used: it takes its ciphers and client CAs once, at start, and it
 * tells neither the client nor the program why a handshake failed. */
#pragma once

#include "http/config/tls.h"

struct http_tls_stream;

/* `tls` and the socket must outlive it. `admits` is asked once the client has had its chance to
 * give a certificate. NULL if memory is short. */
struct http_tls_stream *http_tls_stream_new(const struct http_tls *tls, int fd,
                                            bool (*admits)(void *context), void *context);

/* Accepts NULL. */
void http_tls_stream_free(struct http_tls_stream *stream);

gnutls_session_t http_tls_stream_session(const struct http_tls_stream *stream);

/* Goes on with the handshake. Returns 0 once it is done, -EAGAIN, or -EPROTO. Then *cause is static
 * text, or NULL if there is nothing to log. */
int http_tls_stream_handshake(struct http_tls_stream *stream, const char **cause);

/* After the handshake: gives the caller the plain end of the pair, or returns -errno. */
int http_tls_stream_open_pair(struct http_tls_stream *stream);

/* The stream's own end of the pair, or -1 before there is one. Watch it edge-triggered. */
int http_tls_stream_pair(const struct http_tls_stream *stream);

/* What to wait for on the socket, level-triggered. */
uint32_t http_tls_stream_events(const struct http_tls_stream *stream);

/* Passes on what it can in both directions. `is_readable` says that the socket is. False once all
 * is sent, or nothing more can be. */
bool http_tls_stream_relay(struct http_tls_stream *stream, bool is_readable);

/* Cuts the plain end off. The client gets what was written there so far, and then `last`, which may
 * be NULL. */
void http_tls_stream_finish(struct http_tls_stream *stream, const char *last);

/* Whether the client has said that it sends no more. */
bool http_tls_stream_has_ended(const struct http_tls_stream *stream);

/* How much it has passed on to the plain end. */
uint64_t http_tls_stream_bytes_relayed(const struct http_tls_stream *stream);
