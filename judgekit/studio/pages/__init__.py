"""Request handlers, one module per page. Each parses the request, calls `api` or `editing`, and responds."""
