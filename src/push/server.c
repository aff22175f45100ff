#include "push/server.h"

#include "base/library.h"

#include <arpa/inet.h>
#include <sys/random.h>

#define CURL_DISABLE_TYPECHECK
#include <curl/curl.h>

#define PUSH_PATH "/push.v1.PusherService/Push"

enum {
    ATTEMPT_SECONDS = 10,
    LONGEST_ANSWER = 300,
    LONGEST_TENANT = 150,
    BYTES_PER_SECOND = 3000000, /* The server's default limit is 4 MB a second. */
    FIRST_BACK_OFF_MS = 500,
    LONGEST_BACK_OFF_MS = 60000,
};

// clang-format off
#define CURL_FUNCTIONS(X) \
    X(easy_init) X(easy_cleanup) X(easy_setopt) X(easy_getinfo) X(easy_perform) X(easy_strerror) \
    X(slist_append) X(slist_free_all) X(url) X(url_set) X(url_get) X(url_cleanup) X(free)
// clang-format on
#define DECLARE(name) typeof(curl_##name) *name;
#define BIND(name) {"curl_" #name, &curl.name},

static struct {
    CURL_FUNCTIONS(DECLARE)
} curl;

struct server {
    CURL *handle;
    struct curl_slist *headers;
    char fault[CURL_ERROR_SIZE];
};

static bool url_part_is(CURLU *url, CURLUPart part, bool (*test)(const char *))
{
    char *text = nullptr;
    bool passes = curl.url_get(url, part, &text, 0) == CURLUE_OK && (!test || test(text));
    curl.free(text);
    return passes;
}

static bool is_http(const char *scheme)
{
    return strcmp(scheme, "http") == 0;
}

static bool is_https(const char *scheme)
{
    return strcmp(scheme, "https") == 0;
}

static bool is_loopback(const char *host)
{
    struct in_addr address;
    return strcmp(host, "localhost") == 0 || strcmp(host, "[::1]") == 0 ||
           (inet_pton(AF_INET, host, &address) == 1 && ntohl(address.s_addr) >> 24 == IN_LOOPBACKNET);
}

/* No message repeats the URL, which may hold a password. */
static struct error *check_url(const struct server_settings *settings, CURLU *url)
{
    if (curl.url_set(url, CURLUPART_URL, settings->url, 0) != CURLUE_OK || url_part_is(url, CURLUPART_QUERY, nullptr) ||
        url_part_is(url, CURLUPART_FRAGMENT, nullptr) ||
        !(url_part_is(url, CURLUPART_SCHEME, is_http) || url_part_is(url, CURLUPART_SCHEME, is_https)))
        return error_usage("the server's URL must look like https://HOST[:PORT][/PATH], or the same with http");
    if (url_part_is(url, CURLUPART_USER, nullptr))
        return error_usage("other users can read a command line, so keep credentials out of the URL; use "
                           "SONDE_PUSH_CREDENTIALS or --credentials FILE");
    if (settings->credentials && url_part_is(url, CURLUPART_SCHEME, is_http) &&
        !url_part_is(url, CURLUPART_HOST, is_loopback))
        return error_usage("http would send the credentials in the clear; use https");
    return nullptr;
}

static struct error *check_headers(const struct server_settings *settings)
{
    static const char allowed[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789!-_.*'()";
    const char *tenant = settings->tenant;
    if (tenant && (!*tenant || tenant[strspn(tenant, allowed)] || strlen(tenant) > LONGEST_TENANT))
        return error_usage("a tenant is up to %d letters, digits and !-_.*'()", LONGEST_TENANT);
    if (settings->credentials && strpbrk(settings->credentials, "\r\n"))
        return error_create("the credentials hold a line break");
    return nullptr;
}

static void add_header(struct server *server, const char *start, const char *value)
{
    AUTO_FREE char *header = memory_printf("%s%s", start, value);
    server->headers = memory_require(curl.slist_append(server->headers, header));
}

static size_t keep_answer(char *data, size_t size, size_t count, void *context)
{
    struct buffer *answer = context;
    buffer_append(answer, data, MIN(size * count, LONGEST_ANSWER - answer->count));
    return size * count;
}

static int check_cancelled(void *cancelled, curl_off_t a, curl_off_t b, curl_off_t c, curl_off_t d)
{
    (void)a, (void)b, (void)c, (void)d;
    return cancelled && *(const atomic_bool *)cancelled;
}

static void configure(struct server *server, const struct server_settings *settings, bool is_local)
{
    CURL *handle = server->handle = memory_require(curl.easy_init());
    size_t length = strlen(settings->url);
    while (settings->url[length - 1] == '/')
        length--;
    AUTO_FREE char *url =
        memory_printf("%.*s%s", (int)length, settings->url, strstr(settings->url, PUSH_PATH) ? "" : PUSH_PATH);
    curl.easy_setopt(handle, CURLOPT_URL, url);
    add_header(server, "Content-Type: ", "application/proto");
    add_header(server, "Expect:", "");
    if (settings->tenant)
        add_header(server, "X-Scope-OrgID: ", settings->tenant);
    if (settings->credentials && strchr(settings->credentials, ':'))
        curl.easy_setopt(handle, CURLOPT_USERPWD, settings->credentials);
    else if (settings->credentials)
        add_header(server, "Authorization: Bearer ", settings->credentials);
    if (settings->ca_file)
        curl.easy_setopt(handle, CURLOPT_CAINFO, settings->ca_file);
    if (is_local)
        curl.easy_setopt(handle, CURLOPT_PROXY, "");
    curl.easy_setopt(handle, CURLOPT_HTTPHEADER, server->headers);
    curl.easy_setopt(handle, CURLOPT_USERAGENT, "sonde/" SONDE_VERSION);
    curl.easy_setopt(handle, CURLOPT_TIMEOUT, (long)ATTEMPT_SECONDS);
    curl.easy_setopt(handle, CURLOPT_NOSIGNAL, 1L);
    curl.easy_setopt(handle, CURLOPT_NOPROGRESS, 0L);
    curl.easy_setopt(handle, CURLOPT_XFERINFOFUNCTION, check_cancelled);
    curl.easy_setopt(handle, CURLOPT_WRITEFUNCTION, keep_answer);
    curl.easy_setopt(handle, CURLOPT_ERRORBUFFER, server->fault);
}

struct error *server_create(const struct server_settings *settings, struct server **out)
{
    const struct library_function functions[] = {CURL_FUNCTIONS(BIND)};
    TRY(check_headers(settings));
    TRY(library_load("libcurl.so.4", "libcurl4", functions, ARRAY_COUNT(functions)));
    CURLU *url = memory_require(curl.url());
    struct error *error = check_url(settings, url);
    if (!error) {
        *out = memory_zeroed(1, sizeof **out);
        configure(*out, settings, url_part_is(url, CURLUPART_HOST, is_loopback));
    }
    curl.url_cleanup(url);
    return error;
}

void server_destroy(struct server *server)
{
    if (!server)
        return;
    curl.easy_cleanup(server->handle);
    curl.slist_free_all(server->headers);
    free(server);
}

static bool may_pass(CURLcode code)
{
    return code != CURLE_PEER_FAILED_VERIFICATION && code != CURLE_SSL_CACERT_BADFILE &&
           code != CURLE_UNSUPPORTED_PROTOCOL && code != CURLE_URL_MALFORMAT;
}

enum post_outcome server_post(struct server *server, struct bytes request, const atomic_bool *cancelled,
                              struct buffer *reason)
{
    AUTO_VECTOR struct buffer answer = {};
    curl.easy_setopt(server->handle, CURLOPT_POSTFIELDS, request.size ? (const void *)request.data : "");
    curl.easy_setopt(server->handle, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)request.size);
    curl.easy_setopt(server->handle, CURLOPT_WRITEDATA, &answer);
    curl.easy_setopt(server->handle, CURLOPT_XFERINFODATA, cancelled);
    CURLcode code = curl.easy_perform(server->handle);
    long status = 0;
    curl.easy_getinfo(server->handle, CURLINFO_RESPONSE_CODE, &status);
    if (code == CURLE_OK && status / 100 == 2)
        return POST_ACCEPTED;
    reason->count = 0;
    if (code == CURLE_ABORTED_BY_CALLBACK) {
        buffer_append_string(reason, "the server did not answer in time");
        return POST_DEFERRED;
    }
    if (code != CURLE_OK) {
        buffer_printf(reason, "%s%s", *server->fault ? server->fault : curl.easy_strerror(code),
                      code == CURLE_PEER_FAILED_VERIFICATION ? "; --ca-file names a private authority" : "");
        return may_pass(code) ? POST_DEFERRED : POST_REFUSED;
    }
    buffer_printf(reason, "the server answered %ld%s%s%s", status, answer.count ? ": " : "", buffer_string(&answer),
                  status == 401 || status == 403 ? "; check the credentials and --tenant" : "");
    return status == 408 || status == 429 || (status / 100 == 5 && status != 501) ? POST_DEFERRED : POST_REFUSED;
}

uint64_t server_pause_ns(unsigned failures, size_t plain_size)
{
    if (failures == 0)
        return plain_size * NS_PER_SECOND / BYTES_PER_SECOND;
    uint64_t pause_ns = (uint64_t)MIN(FIRST_BACK_OFF_MS << MIN(failures - 1, 10), LONGEST_BACK_OFF_MS) * NS_PER_MS;
    /* A fleet that lost its server at one moment should not come back at one moment. */
    uint8_t chance = 0;
    return pause_ns + (getrandom(&chance, 1, 0) == 1 ? pause_ns / 4 * chance / UINT8_MAX : 0);
}
