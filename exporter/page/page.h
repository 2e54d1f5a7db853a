/* The live page. Its style and script are routes of their own, because a Content-Security-Policy in
 * the web config may forbid inline ones. */
#pragma once

#include "http/server.h"

void page_serve(void *context, struct http_request *request);
void page_serve_style(void *context, struct http_request *request);
void page_serve_script(void *context, struct http_request *request);
void page_serve_icon(void *context, struct http_request *request);
