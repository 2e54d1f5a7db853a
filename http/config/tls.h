/* tls_server_config: what a session offers, and which clients it takes. Constant once read. */
#pragma once

#include <gnutls/gnutls.h>

#include "http/config/document.h"

/* The keys of the section. */
enum {
    TLS_CERT,
    TLS_CERT_FILE,
    TLS_KEY,
    TLS_KEY_FILE,
    TLS_CLIENT_CA,
    TLS_CLIENT_CA_FILE,
    TLS_CLIENT_AUTH_TYPE,
    TLS_CLIENT_ALLOWED_SANS,
    TLS_MIN_VERSION,
    TLS_MAX_VERSION,
    TLS_CIPHER_SUITES,
    TLS_PREFER_SERVER_CIPHER_SUITES,
    TLS_CURVE_PREFERENCES,
    TLS_N_KEYS,
};

struct http_tls {
    gnutls_certificate_credentials_t credentials; /* The certificate, its key and the client CAs. */
    gnutls_priority_t priorities;
    bool is_asked, is_required, is_verified; /* Of a client's certificate. */
    bool needs_name;                         /* One of `allowed_names`, even if there are none. */
    char **allowed_names;
    size_t n_allowed_names;
};

/* NULL if the section is absent or empty. Free what it returns even if the document has failed. */
struct http_tls *http_tls_read(struct http_document *document, struct http_field section);
void http_tls_free(struct http_tls *tls);

/* Sets `priorities` from the keys of the section, for a key of that algorithm. */
void http_tls_read_priorities(struct http_document *document, const struct http_field *fields,
                              gnutls_pk_algorithm_t algorithm, struct http_tls *tls);

/* Starts the server's session on a non-blocking socket. `tls` must outlive it. Returns 0 or a
 * GnuTLS error, as does the next. */
int http_tls_session_new(const struct http_tls *tls, int fd, gnutls_session_t *out);

/* Does a handshake with a client of its own, which is not asked for a certificate. */
int http_tls_try(const struct http_tls *tls);

/* Why the session's client is refused, or NULL. The session may stem from other settings. */
const char *http_tls_refusal(const struct http_tls *tls, gnutls_session_t session);
