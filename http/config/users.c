#include "http/config/users.h"

#include <crypt.h>
#include <ctype.h>
#include <gnutls/crypto.h>
#include <gnutls/gnutls.h>

/* $2y$, two digits of cost, $, 22 characters of salt, 31 of the hash proper. */
#define HASH_SIZE 60
#define COST_AT 4
#define SALT_AT 7
#define RESULT_AT 29
#define MIN_COST 4
#define MAX_COST 31
#define MAX_USEFUL_COST 18 /* Any more outlasts a request's deadline. */

#define DIGEST_SIZE 32 /* HMAC-SHA256 */

struct http_user {
    char *name;
    char hash[HASH_SIZE + 1];
    bool is_remembered;
    unsigned char digest[DIGEST_SIZE]; /* Of the last header that matched. */
};

struct http_users {
    unsigned char secret[DIGEST_SIZE]; /* Random, so that no client can predict a digest. */
    size_t count;
    struct http_user list[];
};

/* White space may follow, as a YAML block leaves it. */
static bool is_bcrypt(const char *hash)
{
    static const char alphabet[] =
        "./ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789";
    return hash && strlen(hash) >= HASH_SIZE &&
           !hash[HASH_SIZE + strspn(hash + HASH_SIZE, " \t\r\n")] && !strncmp(hash, "$2", 2) &&
           strchr("abxy", hash[2]) && hash[COST_AT - 1] == '$' &&
           isdigit((unsigned char)hash[COST_AT]) && isdigit((unsigned char)hash[COST_AT + 1]) &&
           hash[SALT_AT - 1] == '$' && strspn(hash + SALT_AT, alphabet) == HASH_SIZE - SALT_AT;
}

static void read_user(struct http_document *document, struct http_field entry,
                      struct http_users *users)
{
    const char *hash = http_field_text(document, entry);
    if (strchr(entry.key, ':'))
        http_document_warn(document, entry, "\"%.80s\" can never log in (take the colon out)",
                           entry.key);
    if (!is_bcrypt(hash)) {
        /* The value may well be a password, so it stays out of the message. */
        http_document_reject(document, entry,
                             "the password of \"%.80s\" is not a bcrypt hash (make one with "
                             "htpasswd -nBC 10 \"\" | tr -d ':\\n')",
                             entry.key);
        return;
    }
    long cost = strtol(hash + COST_AT, NULL, 10);
    if (cost < MIN_COST || cost > MAX_COST)
        http_document_reject(document, entry, "the hash of \"%.80s\" has cost %ld (use %d to %d)",
                             entry.key, cost, MIN_COST, MAX_USEFUL_COST);
    if (cost > MAX_USEFUL_COST) {
        http_document_warn(document, entry,
                           "\"%.80s\" can never log in: a hash of cost %ld takes too long to check "
                           "(use %d or less)",
                           entry.key, cost, MAX_USEFUL_COST);
        return;
    }
    struct http_user *user = &users->list[users->count++];
    memcpy(user->hash, hash, HASH_SIZE);
    user->name = http_document_need(document, strdup(entry.key));
}

struct http_users *http_users_read(struct http_document *document, struct http_field section)
{
    size_t count = http_field_entries(document, section);
    if (!count)
        return NULL;
    struct http_users *users =
        http_document_need(document, calloc(1, sizeof(*users) + count * sizeof(users->list[0])));
    if (!users)
        return NULL;
    if (gnutls_rnd(GNUTLS_RND_KEY, users->secret, sizeof(users->secret)) < 0)
        http_document_need(document, NULL);
    for (size_t i = 0; i < count && !document->rc; i++)
        read_user(document, http_field_entry(document, section, i), users);
    return users;
}

void http_users_free(struct http_users *users)
{
    for (size_t i = 0; users && i < users->count; i++)
        free(users->list[i].name);
    free(users);
}

static bool digest_of(const struct http_users *users, const char *text,
                      unsigned char digest[DIGEST_SIZE])
{
    return gnutls_hmac_fast(GNUTLS_MAC_SHA256, users->secret, sizeof(users->secret), text,
                            strlen(text), digest) == 0;
}

static bool matches(const char *password, const char *hash)
{
    struct crypt_data state = {0};
    const char *result = crypt_rn(password, hash, &state, sizeof(state));
    bool is_same =
        result && !gnutls_memcmp(result + RESULT_AT, hash + RESULT_AT, HASH_SIZE - RESULT_AT);
    explicit_bzero(&state, sizeof(state));
    return is_same;
}

/* A name that nobody has is tried against some user's hash, always the same one, so that it takes
 * as long as a real name even where costs differ. */
static const struct http_user *verify(const struct http_users *users, const char *name,
                                      const char *password)
{
    unsigned char digest[DIGEST_SIZE] = {0};
    digest_of(users, name, digest);
    const struct http_user *user = NULL;
    const struct http_user *decoy = &users->list[(digest[0] << 8 | digest[1]) % users->count];
    for (size_t i = 0; i < users->count; i++)
        if (!strcmp(users->list[i].name, name))
            user = &users->list[i];
    return matches(password, (user ?: decoy)->hash) ? user : NULL;
}

const struct http_user *http_users_verify(const struct http_users *users, const char *header)
{
    static const char scheme[] = "Basic ";
    if (strncasecmp(header, scheme, strlen(scheme)) != 0)
        return NULL;
    header += strlen(scheme);
    gnutls_datum_t encoded = {(unsigned char *)header, strlen(header)}, decoded;
    if (gnutls_base64_decode2(&encoded, &decoded) < 0)
        return NULL;
    char name[1024];
    int length = snprintf(name, sizeof(name), "%.*s", (int)decoded.size, (char *)decoded.data);
    bool is_whole = length == (int)decoded.size && decoded.size < sizeof(name);
    explicit_bzero(decoded.data, decoded.size);
    gnutls_free(decoded.data);

    const struct http_user *user = NULL;
    char *colon = strchr(name, ':');
    if (is_whole && colon && users->count) {
        *colon = '\0';
        user = verify(users, name, colon + 1);
    }
    explicit_bzero(name, sizeof(name));
    return user;
}

static struct http_user *find_same(struct http_users *users, const struct http_user *user)
{
    for (size_t i = 0; i < users->count; i++)
        if (!strcmp(users->list[i].name, user->name) && !strcmp(users->list[i].hash, user->hash))
            return &users->list[i];
    return NULL;
}

bool http_users_remember(struct http_users *users, const struct http_user *user, const char *header)
{
    struct http_user *same = find_same(users, user);
    if (same)
        same->is_remembered = digest_of(users, header, same->digest);
    return same;
}

bool http_users_recall(const struct http_users *users, const char *header)
{
    unsigned char digest[DIGEST_SIZE];
    if (!digest_of(users, header, digest))
        return false;
    for (size_t i = 0; i < users->count; i++)
        if (users->list[i].is_remembered && !memcmp(users->list[i].digest, digest, sizeof(digest)))
            return true;
    return false;
}

void http_users_inherit(struct http_users *users, const struct http_users *old)
{
    memcpy(users->secret, old->secret, sizeof(users->secret));
    for (size_t i = 0; i < old->count; i++) {
        struct http_user *same =
            old->list[i].is_remembered ? find_same(users, &old->list[i]) : NULL;
        if (same) {
            same->is_remembered = true;
            memcpy(same->digest, old->list[i].digest, sizeof(same->digest));
        }
    }
}
