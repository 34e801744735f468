"""The model sheet: one page that says what must stay, what can change and what is not yet known."""
