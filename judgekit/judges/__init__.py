"""The judge interface, the provider registry, reply parsing, and a subpackage for each kind of judge."""
