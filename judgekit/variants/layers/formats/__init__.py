"""One reader module for each layered format. Each defines `read_document(limits)`."""
