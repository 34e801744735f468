"""The documented Python functions. Each imports its workflow when called, so that `import judgekit` stays fast."""
