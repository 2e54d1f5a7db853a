/* A handshake with ourselves, which shows whether GnuTLS will serve with the settings. */
#include <sys/socket.h>
#include <unistd.h>

#include "http/config/tls.h"

#define MAX_ROUNDS 100

/* Like most clients, it doesn't mind the key usage. It doesn't verify the certificate either. */
static int set_up_client(gnutls_session_t client, gnutls_certificate_credentials_t credentials,
                         int fd)
{
    gnutls_transport_set_int(client, fd);
    int rc = gnutls_priority_set_direct(client, "NORMAL:%COMPAT", NULL);
    return rc < 0 ? rc : gnutls_credentials_set(client, GNUTLS_CRD_CERTIFICATE, credentials);
}

static int shake_hands(gnutls_session_t client, gnutls_session_t server)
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

int http_tls_try(const struct http_tls *tls)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) < 0)
        return GNUTLS_E_MEMORY_ERROR;
    gnutls_certificate_credentials_t credentials;
    gnutls_session_t client, server;
    int rc = gnutls_certificate_allocate_credentials(&credentials);
    if (rc < 0)
        goto close_pair;
    rc = gnutls_init(&client, GNUTLS_CLIENT | GNUTLS_NONBLOCK | GNUTLS_NO_SIGNAL);
    if (rc < 0)
        goto free_credentials;
    rc = set_up_client(client, credentials, ends[0]);
    if (rc == 0)
        rc = http_tls_session_new(tls, ends[1], &server);
    if (rc == 0) {
        rc = shake_hands(client, server);
        gnutls_deinit(server);
    }
    gnutls_deinit(client);
free_credentials:
    gnutls_certificate_free_credentials(credentials);
close_pair:
    close(ends[0]);
    close(ends[1]);
    return rc;
}
