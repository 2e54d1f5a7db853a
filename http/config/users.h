/* basic_auth_users: bcrypt hashes, and a memory of the credentials that matched them. */
#pragma once

#include "http/config/document.h"

struct http_users;
struct http_user;

/* NULL if there are none. Free what it returns even if the document has failed. */
struct http_users *http_users_read(struct http_document *document, struct http_field section);
void http_users_free(struct http_users *users);

/* Takes as long as bcrypt does, whether or not the user exists. Safe on any thread.
 * Returns the user whom the Authorization header proves, or NULL. */
const struct http_user *http_users_verify(const struct http_users *users, const char *header);

/* The rest is for one thread only. */

/* Notes that the header proved `user`, who may be from an earlier config. False if that user is
 * gone or has a new password. */
bool http_users_remember(struct http_users *users, const struct http_user *user,
                         const char *header);

bool http_users_recall(const struct http_users *users, const char *header);

/* Keeps what `old` remembers of users whose hash is unchanged. Before any other use of `users`. */
void http_users_inherit(struct http_users *users, const struct http_users *old);
