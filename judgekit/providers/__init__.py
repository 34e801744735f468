"""Clients, retries, prices and image generators for remote services."""
