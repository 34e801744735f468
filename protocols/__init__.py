"""The example characters and the bundled pool, installed as judgekit.protocols."""
