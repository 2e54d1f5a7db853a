/* A session with the configured settings, and the check of its client's certificate. */
#include <arpa/inet.h>
#include <gnutls/x509.h>

#include "http/config/tls.h"

#define MAX_CHAIN 10
#define MAX_NAMES 1000

int http_tls_session_new(const struct http_tls *tls, int fd, gnutls_session_t *out)
{
    gnutls_session_t session;
    int rc = gnutls_init(&session, GNUTLS_SERVER | GNUTLS_NONBLOCK | GNUTLS_NO_SIGNAL);
    if (rc < 0)
        return rc;
    gnutls_transport_set_int(session, fd);
    rc = gnutls_priority_set(session, tls->priorities);
    rc = rc ?: gnutls_credentials_set(session, GNUTLS_CRD_CERTIFICATE, tls->credentials);
    if (rc < 0)
        gnutls_deinit(session);
    else
        *out = session;
    return rc;
}

static bool is_allowed(const struct http_tls *tls, int type, const char *name, size_t size)
{
    char address[INET6_ADDRSTRLEN];
    if (type == GNUTLS_SAN_IPADDRESS && (size == 4 || size == 16)) {
        name = inet_ntop(size == 4 ? AF_INET : AF_INET6, name, address, sizeof(address));
        size = strlen(name);
    } else if (type != GNUTLS_SAN_DNSNAME && type != GNUTLS_SAN_RFC822NAME &&
               type != GNUTLS_SAN_URI) {
        return false;
    }
    for (size_t i = 0; i < tls->n_allowed_names; i++)
        if (strlen(tls->allowed_names[i]) == size && !memcmp(tls->allowed_names[i], name, size))
            return true;
    return false;
}

static bool has_allowed_name(const struct http_tls *tls, gnutls_x509_crt_t certificate)
{
    for (unsigned i = 0; i < MAX_NAMES; i++) {
        char name[2048];
        size_t size = sizeof(name);
        int type = gnutls_x509_crt_get_subject_alt_name(certificate, i, name, &size, NULL);
        if (type < 0 && type != GNUTLS_E_SHORT_MEMORY_BUFFER)
            break;
        if (is_allowed(tls, type, name, size))
            return true;
    }
    return false;
}

static const char *verify_chain(const struct http_tls *tls, gnutls_x509_crt_t *chain,
                                unsigned count)
{
    gnutls_x509_trust_list_t authorities;
    gnutls_certificate_get_trust_list(tls->credentials, &authorities);
    gnutls_typed_vdata_st purpose = {GNUTLS_DT_KEY_PURPOSE_OID,
                                     (unsigned char *)GNUTLS_KP_TLS_WWW_CLIENT};
    unsigned status;
    if (gnutls_x509_trust_list_verify_crt2(authorities, chain, count, &purpose, 1, 0, &status,
                                           NULL) < 0)
        return "its certificate cannot be verified";
    if (status & (GNUTLS_CERT_EXPIRED | GNUTLS_CERT_NOT_ACTIVATED))
        return "its certificate has expired or is not valid yet";
    if (status & GNUTLS_CERT_PURPOSE_MISMATCH)
        return "its certificate is not meant for clients";
    if (status & GNUTLS_CERT_INSECURE_ALGORITHM)
        return "its certificate uses an insecure algorithm";
    if (status)
        return "its certificate is not signed by a client CA";
    if (tls->needs_name && !has_allowed_name(tls, chain[0]))
        return "its certificate has none of client_allowed_sans";
    return NULL;
}

const char *http_tls_refusal(const struct http_tls *tls, gnutls_session_t session)
{
    unsigned count = 0, parsed = 0;
    const gnutls_datum_t *given = gnutls_certificate_get_peers(session, &count);
    if (!given || !count)
        return tls->is_required ? "it gave no certificate" : NULL;
    if (!tls->is_verified)
        return NULL;
    if (count > MAX_CHAIN)
        return "its chain of certificates is too long";

    gnutls_x509_crt_t chain[MAX_CHAIN];
    bool ok = true;
    for (; ok && parsed < count && gnutls_x509_crt_init(&chain[parsed]) == 0; parsed++)
        ok = gnutls_x509_crt_import(chain[parsed], &given[parsed], GNUTLS_X509_FMT_DER) == 0;
    const char *refusal =
        ok && parsed == count ? verify_chain(tls, chain, count) : "its certificate cannot be read";
    while (parsed)
        gnutls_x509_crt_deinit(chain[--parsed]);
    return refusal;
}
