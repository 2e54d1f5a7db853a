#pragma once

#include "http/server.h"

/* The handler of the embedded live page. */
void page_serve(void *context, struct http_request *request);
