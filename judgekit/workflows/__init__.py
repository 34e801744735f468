"""One module for each command. Workflows only orchestrate the lower layers."""
