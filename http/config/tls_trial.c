/* A handshake with ourselves, which shows whether GnuTLS will serve with the settings. */
#include <sys/socket.h>
#include <unistd.h>

#include "http/config/tls.h"

#define MAX_ROUNDS 100

static int run_handshake(gnutls_session_t client, gnutls_session_t server)
{
    gnutls_session_t sides[] = {client, server};
    int results[] = {GNUTLS_E_AGAIN, GNUTLS_E_AGAIN};
    for (int round = 0; round < MAX_ROUNDS && (results[0] || results[1]); round++) {
        int side = round % 2;
        if (results[side])
            results[side] = gnutls_handshake(sides[side]);
        if (gnutls_error_is_fatal(results[side]))
            return results[side];
    }
    return results[0] ?: results[1];
}

/* Like most clients, it doesn't mind the key usage. It verifies no certificate and is asked for
 * none, so it can share the server's credentials. */
static int try_client(const struct http_tls *tls, int fd, gnutls_session_t server)
{
    gnutls_session_t client;
    int rc = gnutls_init(&client, GNUTLS_CLIENT | GNUTLS_NONBLOCK | GNUTLS_NO_SIGNAL);
    if (rc < 0)
        return rc;
    gnutls_transport_set_int(client, fd);
    rc = gnutls_priority_set_direct(client, "NORMAL:%COMPAT", NULL);
    rc = rc ?: gnutls_credentials_set(client, GNUTLS_CRD_CERTIFICATE, tls->credentials);
    rc = rc ?: run_handshake(client, server);
    gnutls_deinit(client);
    return rc;
}

int http_tls_try(const struct http_tls *tls)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) < 0)
        return GNUTLS_E_MEMORY_ERROR;
    gnutls_session_t server;
    int rc = http_tls_session_new(tls, ends[1], &server);
    if (rc == 0) {
        rc = try_client(tls, ends[0], server);
        gnutls_deinit(server);
    }
    close(ends[0]);
    close(ends[1]);
    return rc;
}
