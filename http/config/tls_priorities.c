/* Turns the exporter-toolkit's versions, cipher suites and curves, which have Go's names, into a
 * GnuTLS priority string. */
#include "http/config/tls.h"

/* Go serves a certificate whose key usage forbids signing, and the toolkit's example is one. */
#define BASE                                                                                       \
    "NORMAL:-VERS-ALL:-CIPHER-ALL:-GROUP-ALL:-KX-ALL:+ECDHE-ECDSA:+ECDHE-RSA:-SIGN-RSA-SHA1:"      \
    "-SIGN-ECDSA-SHA1:%DEBUG_ALLOW_KEY_USAGE_VIOLATIONS"

/* No word comes twice, which bounds its length. */
struct priorities {
    char text[512];
};

enum suite_kind { FOR_ECDSA, FOR_RSA, FOR_TLS13, NO_FORWARD_SECRECY };

#define ECDHE(name, cipher)                                                                        \
    {"TLS_ECDHE_ECDSA_WITH_" name, FOR_ECDSA, cipher},                                             \
    {                                                                                              \
        "TLS_ECDHE_RSA_WITH_" name, FOR_RSA, cipher                                                \
    }

/* Those that the toolkit takes, when it is built with Go 1.17 or later. */
static const struct suite {
    const char *name;
    enum suite_kind kind;
    const char *cipher;
} suites[] = {
    ECDHE("AES_128_GCM_SHA256", "+AES-128-GCM"),
    ECDHE("AES_256_GCM_SHA384", "+AES-256-GCM"),
    ECDHE("CHACHA20_POLY1305_SHA256", "+CHACHA20-POLY1305"),
    ECDHE("AES_128_CBC_SHA", "+AES-128-CBC"),
    ECDHE("AES_256_CBC_SHA", "+AES-256-CBC"),
    {"TLS_AES_128_GCM_SHA256", FOR_TLS13},
    {"TLS_AES_256_GCM_SHA384", FOR_TLS13},
    {"TLS_CHACHA20_POLY1305_SHA256", FOR_TLS13},
    {"TLS_RSA_WITH_AES_128_GCM_SHA256", NO_FORWARD_SECRECY},
    {"TLS_RSA_WITH_AES_256_GCM_SHA384", NO_FORWARD_SECRECY},
    {"TLS_RSA_WITH_AES_128_CBC_SHA", NO_FORWARD_SECRECY},
    {"TLS_RSA_WITH_AES_256_CBC_SHA", NO_FORWARD_SECRECY},
};

static void add(struct priorities *priorities, const char *word)
{
    size_t used = strlen(priorities->text);
    if (!strstr(priorities->text, word))
        snprintf(priorities->text + used, sizeof(priorities->text) - used, ":%s", word);
}

/* Returns 2 for TLS 1.2 and 3 for TLS 1.3. */
static size_t read_version(struct http_document *document, struct http_field field, size_t absent)
{
    static const char *const names[] = {"TLS10", "TLS11", "TLS12", "TLS13"};
    size_t version = http_field_choice(document, field, names, COUNT_OF(names), absent);
    if (version < 2)
        http_document_warn(document, field,
                           "TLS before 1.2 is not offered, so %s is taken as TLS12", field.key);
    return MAX(version, 2);
}

static const struct suite *find_suite(struct http_document *document, struct http_field item)
{
    const char *name = http_field_text(document, item);
    for (size_t i = 0; name && i < COUNT_OF(suites); i++)
        if (!strcasecmp(suites[i].name, name))
            return &suites[i];
    http_document_reject(
        document, item,
        "the value \"%.80s\" is not supported in %s (use Go's name of a secure suite, such as %s)",
        name ?: "", item.key, suites[0].name);
    return NULL;
}

/* GnuTLS selects ciphers rather than suites. That comes to the same, since the key leaves only the
 * ECDSA or only the RSA half of the suites. Returns whether any suits TLS 1.2 with that key. */
static bool add_listed_ciphers(struct http_document *document, struct http_field list,
                               enum suite_kind kind, struct priorities *priorities)
{
    bool has_any = false;
    for (size_t i = 0; i < http_field_items(document, list); i++) {
        struct http_field item = http_field_item(document, list, i);
        const struct suite *suite = find_suite(document, item);
        if (suite && suite->kind == NO_FORWARD_SECRECY)
            http_document_warn(document, item, "%s has no forward secrecy, and is not offered",
                               suite->name);
        if (suite && suite->kind == kind) {
            add(priorities, suite->cipher);
            has_any = true;
        }
    }
    return has_any;
}

static void add_versions_and_ciphers(struct http_document *document,
                                     const struct http_field *fields, enum suite_kind kind,
                                     struct priorities *priorities)
{
    size_t min = read_version(document, fields[TLS_MIN_VERSION], 2);
    size_t max = read_version(document, fields[TLS_MAX_VERSION], 3);
    if (min > max)
        http_document_reject(document, fields[TLS_MAX_VERSION], "max_version is below min_version");

    struct http_field list = fields[TLS_CIPHER_SUITES];
    bool is_listed = http_field_items(document, list);
    if (is_listed && !add_listed_ciphers(document, list, kind, priorities) && min == 2) {
        if (max == 2)
            http_document_reject(document, list, "none of %s suits the key (add %s)", list.key,
                                 suites[kind].name);
        http_document_warn(document, list,
                           "none of %s suits TLS 1.2 with this key, so only TLS 1.3 is offered",
                           list.key);
        min = 3;
    }
    /* TLS 1.3 needs one of these. */
    bool has_aead = strstr(priorities->text, "-GCM") || strstr(priorities->text, "-POLY1305");
    if (!is_listed || (max == 3 && !has_aead))
        add(priorities, "+AES-128-GCM:+AES-256-GCM:+CHACHA20-POLY1305");
    if (max == 3)
        add(priorities, "+VERS-TLS1.3");
    if (min == 2)
        add(priorities, "+VERS-TLS1.2");
}

static void add_curves(struct http_document *document, struct http_field list,
                       struct priorities *priorities)
{
    static const char *const names[] = {"X25519", "CurveP256", "CurveP384", "CurveP521"};
    static const char *const words[] = {"+GROUP-X25519", "+GROUP-SECP256R1", "+GROUP-SECP384R1",
                                        "+GROUP-SECP521R1"};
    size_t count = http_field_items(document, list);
    for (size_t i = 0; !count && i < COUNT_OF(words); i++)
        add(priorities, words[i]);
    for (size_t i = 0; i < count; i++)
        add(priorities, words[http_field_choice(document, http_field_item(document, list, i), names,
                                                COUNT_OF(names), 0)]);
}

void http_tls_read_priorities(struct http_document *document, const struct http_field *fields,
                              gnutls_pk_algorithm_t algorithm, struct http_tls *tls)
{
    struct priorities priorities = {BASE};
    bool is_rsa = algorithm == GNUTLS_PK_RSA || algorithm == GNUTLS_PK_RSA_PSS;
    add_versions_and_ciphers(document, fields, is_rsa ? FOR_RSA : FOR_ECDSA, &priorities);
    add_curves(document, fields[TLS_CURVE_PREFERENCES], &priorities);
    if (http_field_flag(document, fields[TLS_PREFER_SERVER_CIPHER_SUITES], true))
        add(&priorities, "%SERVER_PRECEDENCE");
    gnutls_priority_t parsed;
    int rc = document->rc ? 0 : gnutls_priority_init(&parsed, priorities.text, NULL);
    if (rc < 0)
        http_document_reject(document, fields[TLS_CIPHER_SUITES], "GnuTLS refuses %s: %s",
                             priorities.text, gnutls_strerror(rc));
    if (!document->rc)
        tls->priorities = parsed;
}
