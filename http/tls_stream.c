#include "http/tls_stream.h"

#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

#define RECORD_SIZE 16384 /* The most that TLS puts in one record. */
#define HANDSHAKE_RECORD 22

/* Plain text on its way from one side to the other. */
struct record {
    size_t start, end;
    char bytes[RECORD_SIZE];
};

struct http_tls_stream {
    gnutls_session_t session;
    int fd, pair;
    bool (*admits)(void *context);
    void *context;
    bool has_begun, is_refused, has_ended;
    uint64_t bytes_relayed;
    char *last; /* To send once the pair is empty. */
    struct record request, reply;
};

/* Refusing within the handshake lets the client say why it failed. */
static int verify_client(gnutls_session_t session)
{
    struct http_tls_stream *stream = gnutls_session_get_ptr(session);
    stream->is_refused = !stream->admits(stream->context);
    return stream->is_refused ? GNUTLS_E_CERTIFICATE_ERROR : 0;
}

struct http_tls_stream *http_tls_stream_new(const struct http_tls *tls, int fd,
                                            bool (*admits)(void *context), void *context)
{
    struct http_tls_stream *stream = calloc(1, sizeof(*stream));
    if (!stream || http_tls_session_new(tls, fd, &stream->session) < 0) {
        free(stream);
        return NULL;
    }
    stream->fd = fd;
    stream->pair = -1;
    stream->admits = admits;
    stream->context = context;
    gnutls_certificate_server_set_request(stream->session,
                                          tls->is_asked ? GNUTLS_CERT_REQUEST : GNUTLS_CERT_IGNORE);
    gnutls_session_set_ptr(stream->session, stream);
    gnutls_session_set_verify_function(stream->session, verify_client);
    return stream;
}

void http_tls_stream_free(struct http_tls_stream *stream)
{
    if (!stream)
        return;
    gnutls_deinit(stream->session);
    if (stream->pair >= 0)
        close(stream->pair);
    free(stream->last);
    free(stream);
}

gnutls_session_t http_tls_stream_session(const struct http_tls_stream *stream)
{
    return stream->session;
}

int http_tls_stream_pair(const struct http_tls_stream *stream)
{
    return stream->pair;
}

bool http_tls_stream_has_ended(const struct http_tls_stream *stream)
{
    return stream->has_ended;
}

uint64_t http_tls_stream_bytes_relayed(const struct http_tls_stream *stream)
{
    return stream->bytes_relayed;
}

static const char *alert_cause(gnutls_alert_description_t alert)
{
    switch (alert) {
    case GNUTLS_A_UNKNOWN_CA:
        return "it doesn't trust the CA of the server's certificate";
    case GNUTLS_A_CERTIFICATE_EXPIRED:
        return "it says that the server's certificate has expired";
    case GNUTLS_A_BAD_CERTIFICATE:
    case GNUTLS_A_CERTIFICATE_UNKNOWN:
    case GNUTLS_A_UNSUPPORTED_CERTIFICATE:
        return "it rejects the server's certificate (check its CA, names and dates)";
    default:
        return gnutls_alert_get_name(alert) ?: "it sent an unknown alert";
    }
}

static const char *failure_cause(gnutls_session_t session, int rc)
{
    switch (rc) {
    case GNUTLS_E_FATAL_ALERT_RECEIVED:
        return alert_cause(gnutls_alert_get(session));
    case GNUTLS_E_UNSUPPORTED_VERSION_PACKET:
        return "it has no TLS version between min_version and max_version";
    case GNUTLS_E_NO_CIPHER_SUITES:
    case GNUTLS_E_NO_COMMON_KEY_SHARE:
        return "it has no TLS version, cipher suite or curve in common with the web config";
    case GNUTLS_E_DECRYPTION_FAILED:
        /* OpenSSL sends its TLS 1.3 alert in the clear, where GnuTLS expects it encrypted. */
        return "it sent a record that can't be decrypted, as some clients do when they reject the "
               "server's certificate";
    case GNUTLS_E_PREMATURE_TERMINATION:
    case GNUTLS_E_PULL_ERROR:
    case GNUTLS_E_PUSH_ERROR:
        return "it hung up, perhaps because it rejects the server's certificate";
    default:
        return gnutls_strerror(rc);
    }
}

/* A client that hangs up before it sends anything, such as a port check, is not logged. */
static int check_first_byte(struct http_tls_stream *stream, const char **cause)
{
    char first;
    ssize_t got = recv(stream->fd, &first, 1, MSG_PEEK);
    if (got < 0 && errno == EAGAIN)
        return -EAGAIN;
    if (got <= 0)
        return -EPROTO;
    if (first != HANDSHAKE_RECORD) {
        *cause = "it speaks plain HTTP, or something else than TLS (use https://)";
        return -EPROTO;
    }
    stream->has_begun = true;
    return 0;
}

int http_tls_stream_handshake(struct http_tls_stream *stream, const char **cause)
{
    *cause = NULL;
    int rc = stream->has_begun ? 0 : check_first_byte(stream, cause);
    if (rc < 0)
        return rc;
    rc = gnutls_handshake(stream->session);
    if (rc == 0)
        return 0;
    if (!gnutls_error_is_fatal(rc))
        return -EAGAIN;
    if (!stream->is_refused)
        *cause = failure_cause(stream->session, rc);
    if (rc != GNUTLS_E_FATAL_ALERT_RECEIVED)
        gnutls_alert_send_appropriate(stream->session, rc);
    return -EPROTO;
}

int http_tls_stream_open_pair(struct http_tls_stream *stream)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) < 0)
        return -errno;
    /* This bounds what the kernel holds for a client that doesn't read. */
    setsockopt(ends[1], SOL_SOCKET, SO_SNDBUF, &(int){2 * RECORD_SIZE}, sizeof(int));
    stream->pair = ends[0];
    return ends[1];
}

static bool is_empty(const struct record *record)
{
    return record->start == record->end;
}

uint32_t http_tls_stream_events(const struct http_tls_stream *stream)
{
    if (stream->pair < 0) {
        bool is_writing = stream->has_begun && gnutls_record_get_direction(stream->session);
        return is_writing ? EPOLLOUT : EPOLLIN;
    }
    uint32_t events = is_empty(&stream->reply) ? 0 : EPOLLOUT;
    if (is_empty(&stream->request) && !stream->has_ended)
        events |= EPOLLIN;
    return events;
}

/* Once the plain end is closed, what the client sends is dropped. */
static void pass_request_on(struct http_tls_stream *stream)
{
    struct record *record = &stream->request;
    if (is_empty(record))
        return;
    ssize_t sent = send(stream->pair, record->bytes + record->start, record->end - record->start,
                        MSG_NOSIGNAL);
    if (sent >= 0) {
        record->start += sent;
        stream->bytes_relayed += sent;
    } else if (errno != EAGAIN) {
        record->start = record->end;
    }
}

/* One record for each event, so that no client can keep the thread to itself. */
static void read_request(struct http_tls_stream *stream)
{
    struct record *record = &stream->request;
    if (!is_empty(record) || stream->has_ended)
        return;
    ssize_t got = gnutls_record_recv(stream->session, record->bytes, RECORD_SIZE);
    if (got > 0) {
        record->start = 0;
        record->end = got;
    } else if (got != GNUTLS_E_AGAIN && got != GNUTLS_E_INTERRUPTED) {
        stream->has_ended = true;
        shutdown(stream->pair, SHUT_WR);
    }
}

/* Returns the size of the reply's next part, 0 at its end, or -1 if there is none yet. */
static ssize_t read_reply(struct http_tls_stream *stream)
{
    ssize_t got = recv(stream->pair, stream->reply.bytes, RECORD_SIZE, 0);
    if (got > 0 || (got < 0 && errno == EAGAIN))
        return got;
    size_t size = stream->last ? strnlen(stream->last, RECORD_SIZE) : 0;
    if (size)
        memcpy(stream->reply.bytes, stream->last, size);
    free(stream->last);
    stream->last = NULL;
    return (ssize_t)size;
}

static bool relay_reply(struct http_tls_stream *stream)
{
    for (struct record *record = &stream->reply;;) {
        if (is_empty(record)) {
            ssize_t got = read_reply(stream);
            if (got == 0)
                gnutls_bye(stream->session, GNUTLS_SHUT_WR);
            if (got <= 0)
                return got < 0;
            record->start = 0;
            record->end = got;
        }
        ssize_t sent = gnutls_record_send(stream->session, record->bytes + record->start,
                                          record->end - record->start);
        if (sent < 0)
            return sent == GNUTLS_E_AGAIN || sent == GNUTLS_E_INTERRUPTED;
        record->start += sent;
    }
}

bool http_tls_stream_relay(struct http_tls_stream *stream, bool is_readable)
{
    if (is_readable)
        read_request(stream);
    pass_request_on(stream);
    return relay_reply(stream);
}

void http_tls_stream_finish(struct http_tls_stream *stream, const char *last)
{
    if (last && !stream->last)
        stream->last = strdup(last);
    if (stream->pair >= 0)
        shutdown(stream->pair, SHUT_RDWR);
}
