"""The execution engine: builds trials, sends judge requests within a budget, and stores the votes.

It does not depend on any command, and writes no HTML.
"""
